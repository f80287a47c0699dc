"""The engine: its sweep, its workers, and the record of what is due and what is paused."""
