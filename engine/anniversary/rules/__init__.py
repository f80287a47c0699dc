"""Products, mortality, letters and custom steps, and the audit of their changes."""
