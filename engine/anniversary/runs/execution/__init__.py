"""Working through one effective date: who is due, their chunks, their steps and the commit."""
