"""Sending each message once, and learning what became of it."""
