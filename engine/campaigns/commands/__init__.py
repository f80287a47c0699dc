"""The operator's commands on campaigns and their recipients.

A command's `why_not` says what rules it out for a campaign. The engine refuses by it, and the console dims keys by it.
"""
