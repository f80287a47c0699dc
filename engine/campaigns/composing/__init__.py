"""What a campaign says and to whom: lists, templates and the finished messages."""
