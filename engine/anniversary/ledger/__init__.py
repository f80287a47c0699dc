"""Accounting periods and reversals."""
