"""The Invoices screens."""
