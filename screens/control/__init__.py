"""The screens of approvals, and of what has happened: runs, occurrences, incidents and the hand-over."""
