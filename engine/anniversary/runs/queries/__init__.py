"""What the console and `vade status` read about runs, finished or in progress."""
