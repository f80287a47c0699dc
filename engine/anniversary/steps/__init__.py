"""The built-in steps of the chain, as pure functions."""
