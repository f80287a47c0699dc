"""E-mail campaigns, on time and once."""
