"""Every reader of outside input, on seeded corruptions of good input. It may refuse, but not crash or hang."""
