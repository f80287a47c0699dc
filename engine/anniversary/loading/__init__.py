"""The daily inputs: the book, the premium feed and receipts, from files or from the insurer's own database."""
