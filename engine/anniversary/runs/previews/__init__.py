"""Dry runs, and the comparison of two configs by them."""
