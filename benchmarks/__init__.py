"""Vade's speed, beside the alternatives. `make bench` runs it all; docs/performance.md has the method."""
