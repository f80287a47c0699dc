"""The Campaigns screens."""
