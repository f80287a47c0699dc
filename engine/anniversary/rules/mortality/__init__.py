"""Reading mortality tables from the files that they are published in."""
