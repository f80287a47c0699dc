"""The operator's commands on runs, policies and accounting periods."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from engine.anniversary.book import Book
    from engine.job import BaseInstallation


def book_of(installation: "BaseInstallation") -> "Book":
    from engine.anniversary.job import AnniversaryJob

    return installation.job(AnniversaryJob).book
