"""Business days, anniversary dates and the four todays."""
