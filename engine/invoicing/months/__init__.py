"""A month of invoices: whether it ties to the integrator, its VAT, and its documents."""
