"""All three jobs on two engines under a seeded schedule of faults, judged from outside."""
