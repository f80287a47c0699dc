"""One installation: a config, its database, and each job's view of them."""

from functools import cached_property

from engine.anniversary.book import Book
from engine.anniversary.rules.rulebook import RuleBook, RuleSources
from engine.campaigns.context import MailContext
from engine.config import Config
from engine.invoicing.context import InvoicingContext
from engine.store.database import Database


class Installation:
    def __init__(self, config: Config, db: Database, *, is_blank: bool = False) -> None:
        self.config, self.db = config, db
        self.is_blank = is_blank
        """Nothing has been written yet, and `db` is an empty stand-in."""

    @cached_property
    def book(self) -> Book:
        return Book(self.db, RuleBook(RuleSources.read(self.config)))

    @cached_property
    def invoicing(self) -> InvoicingContext:
        return InvoicingContext(self.db, self.config)

    @cached_property
    def mail(self) -> MailContext:
        return MailContext(self.db, self.config)

    def close(self) -> None:
        if "invoicing" in vars(self):
            self.invoicing.close()
