"""A second person's approval of the commands that can do the most harm."""
