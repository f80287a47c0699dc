"""The Runs, Preview and Policies screens."""
