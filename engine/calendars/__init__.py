"""Business days, anniversary dates and the four dates that a back office calls today."""
