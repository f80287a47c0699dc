"""Life-insurance anniversaries."""
