"""What an invoice says: the request's format, its sums and its UBL-TR document."""
