"""Running and previewing effective dates."""
