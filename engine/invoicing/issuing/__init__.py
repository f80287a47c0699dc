"""A queued invoice's way out: its series, its number, the integrator and the tax authority."""
