"""Loading, changing and looking up policies."""
