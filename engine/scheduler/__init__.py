"""Occurrences, the brake and the alarm clock."""
