"""A series as a whole: accounting for every number, and catching up after a restore."""
