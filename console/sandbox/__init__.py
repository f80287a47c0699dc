"""Stand-ins for the integrator and the mail relay, on loopback, for the demo and for trials."""
