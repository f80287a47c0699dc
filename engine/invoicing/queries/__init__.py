"""What operators, `vade status` and `vade verify` read about invoices."""
