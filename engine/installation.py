"""One installation of Vade, and the one list of its jobs."""

from engine.anniversary.book import Book
from engine.anniversary.job import AnniversaryJob
from engine.campaigns.context import MailContext
from engine.campaigns.job import CampaignJob
from engine.config import Config
from engine.invoicing.context import InvoicingContext
from engine.invoicing.job import InvoicingJob
from engine.job import BaseInstallation
from engine.messaging.job import OutboxJob
from engine.store.database import Database

JOBS = (AnniversaryJob, CampaignJob, InvoicingJob, OutboxJob)


class Installation(BaseInstallation):
    """A config and its database with every job, and short ways to what the commands and screens use most."""

    def __init__(self, config: Config, db: Database, *, is_blank: bool = False) -> None:
        super().__init__(config, db, JOBS)
        self.is_blank = is_blank
        """Nothing has been written yet, and `db` is an empty stand-in."""

    @property
    def book(self) -> Book:
        return self.job(AnniversaryJob).book

    @property
    def invoicing(self) -> InvoicingContext:
        return self.job(InvoicingJob).context

    @property
    def mail(self) -> MailContext:
        return self.job(CampaignJob).context
