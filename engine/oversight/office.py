"""One installation: a config, its database, and each job's view of them."""

from functools import cached_property

from engine.anniversary.book import Book
from engine.anniversary.rules.rulebook import RuleBook, RuleSources
from engine.campaigns.post import Post
from engine.config import Config
from engine.invoicing.desk import Desk
from engine.store.database import Database


class Office:
    def __init__(self, config: Config, db: Database, *, is_blank: bool = False) -> None:
        self.config, self.db = config, db
        self.is_blank = is_blank
        """Nothing has been written yet, and `db` is an empty stand-in."""

    @cached_property
    def book(self) -> Book:
        return Book(self.db, RuleBook(RuleSources.read(self.config)))

    @cached_property
    def desk(self) -> Desk:
        return Desk(self.db, self.config)

    @cached_property
    def post(self) -> Post:
        return Post(self.db, self.config)

    def close(self) -> None:
        if "desk" in vars(self):
            self.desk.close()
