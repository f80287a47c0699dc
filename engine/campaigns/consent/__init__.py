"""Who may be sent campaigns: what each address has said, and which are barred now."""
