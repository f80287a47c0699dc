"""Status, verification and export, across all jobs."""
