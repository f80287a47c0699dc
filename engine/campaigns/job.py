"""The campaign job, as the rest of Vade sees it.

Every command loads this module, so each method imports what it needs.
"""

from collections.abc import Iterator
from dataclasses import asdict
from datetime import datetime
from functools import cached_property

from sqlalchemy import Connection, select

from engine.archive import Archivable
from engine.campaigns.context import JOB, MailContext
from engine.exports import Export
from engine.job import Details, Gauge, HttpReply, Job, JobReport, Scheduled
from engine.scheduler.attention import Finding, JobStatus
from engine.scheduler.engine import Worker
from engine.scheduler.occurrences import Firings
from engine.text import counted


class CampaignJob(Job):
    name = JOB

    @cached_property
    def context(self) -> MailContext:
        audience = next(found for job in self.colleagues if (found := job.audience()))
        return MailContext(self.db, self.config, audience)

    def workers(self, *, beside_console: bool) -> list[Worker]:
        from engine.campaigns.workers import campaign_workers

        return campaign_workers(self.context) if self.config.mail else []

    def report(self, connection: Connection, now: datetime, *, paused: bool, engine_alive: bool) -> JobReport:
        if not self.config.mail:
            return JobReport(lacks="mail")
        from engine.campaigns.queries import attention

        return JobReport(
            attention=list(
                attention.attention(self.context, connection, now, paused=paused, engine_alive=engine_alive)
            ),
            schedules=list(attention.schedules(connection, now, paused)),
        )

    def checks(self, connection: Connection) -> dict[str, Iterator[Finding]]:
        from engine.campaigns.queries import attention

        return {check.__name__: check(self.db, connection) for check in attention.CHECKS}

    def exports(self) -> dict[str, Export]:
        from engine.campaigns import archived
        from engine.campaigns.queries import suppressions

        return {"deliveries": archived.EXPORT, **suppressions.EXPORTS}

    def archivables(self) -> list[Archivable]:
        from engine.campaigns.archived import ArchivableDeliveries

        return [ArchivableDeliveries()]

    def metrics(self, connection: Connection, now: datetime, details: Details) -> Iterator[Gauge]:
        from engine.campaigns.queries import lookup

        if self.config.mail:
            funnels = lookup.recent_counts(self.context, connection, now).items()
            samples = {(name, stage): count for name, counts in funnels for stage, count in asdict(counts).items()}
            yield Gauge("campaign_recipients", "Cumulative counts of recent campaigns.", samples, ["campaign", "stage"])

    def carry_over(self, replaced: Connection, restored: Connection, backup_ends: datetime) -> list[str]:
        from engine.campaigns import restoring

        suppressions = restoring.carry_over_suppressions(replaced, restored)
        changed = restoring.pause_changed_campaigns(replaced, restored)
        return [
            f"Carried over from the replaced database: {counted(suppressions, 'suppression')}.",
            *(f'Campaign "{name}" was changed after the backup, so it is paused.' for name in changed),
        ]

    def after_restore(self, connection: Connection, backup_ends: datetime, *, carried_over: bool) -> list[str]:
        from engine.campaigns import restoring

        notes = []
        if unknown := restoring.doubt_unsent_mail(connection):
            notes.append(f"Mail for {counted(unknown, 'recipient')} may have gone since, and is now unknown.")
        if self.config.mail and (maildir := self.config.mail.feedback_maildir):
            notes.append(restoring.recover_feedback(connection, self.config.folder / maildir, backup_ends))
        if not carried_over:
            notes.append(
                "Suppressions and consents since the backup are lost. Load them again before you resume campaigns."
            )
            for name in restoring.one_offs_to_come(connection):
                notes.append(f'Check that "{name}" was not sent early, or cancelled.')
        return notes

    def after_clock_accepted(self, connection: Connection, now: datetime) -> list[str]:
        from engine.campaigns.scheduling.rewinding import rewind

        return [f'Campaign "{name}" is back on its schedule.' for name in rewind(connection, now)]

    def pending(self, connection: Connection, now: datetime) -> list[JobStatus]:
        """Each zone of each campaign, and not only the next of each."""
        from engine.campaigns.queries import attention

        zones = list(attention.pending_zones(connection, now)) if self.config.mail else []
        zones += attention.held_for_lateness(connection, now) if self.config.mail else []
        to_come = {each.job for each in zones}
        return [each for each in super().pending(connection, now) if each.job not in to_come] + zones

    def upcoming(self, connection: Connection, now: datetime, until: datetime) -> list[tuple[str, Firings]]:
        from engine.campaigns.scheduling.timetable import firing_by

        return list(firing_by(connection, until)) if self.config.mail else []

    def schedules(self, connection: Connection) -> dict[str, Scheduled]:
        from engine.campaigns.scheduling.timetable import job_name
        from engine.campaigns.tables import campaigns

        named = connection.execute(select(campaigns.c.id, campaigns.c.name))
        return {job_name(number): Scheduled(job=JOB, label=name) for number, name in named}

    def page(self, method: str, path: str) -> HttpReply | None:
        from engine.campaigns.consent.unsubscribe_page import unsubscribe_page

        return unsubscribe_page(self.context, method, path) if self.config.mail else None
