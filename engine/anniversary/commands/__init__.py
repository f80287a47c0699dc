"""The operator's commands on runs, policies and accounting periods."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from engine.anniversary.book import Book
    from engine.job import BaseInstallation


def book_of(installation: "BaseInstallation") -> "Book":
    from engine.anniversary.job import AnniversaryJob

    return installation.job(AnniversaryJob).book


def book_in_force(installation: "BaseInstallation", *, values: bool = False, letters: bool = False) -> "Book":
    """The book for a command that adopts no rules. Say whether it `values` policies, or also writes `letters`."""
    from engine.anniversary.rules import in_force

    depends_on = in_force.LETTERS if letters else in_force.VALUES if values else in_force.DATES
    return in_force.under_rules_in_force(book_of(installation), depends_on)
