"""Zones, wall times and recurrences."""
