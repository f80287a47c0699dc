"""Dated tables: prices, indexes and other figures by name and day, with every version kept."""
