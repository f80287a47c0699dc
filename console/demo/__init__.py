"""A made-up company to try Vade on."""
