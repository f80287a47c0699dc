"""The anniversary job, as the rest of Vade sees it."""

from collections.abc import Iterator
from datetime import date, datetime, timedelta
from functools import cached_property

from sqlalchemy import Connection, select

from engine.anniversary import attention, checks, exports, lost, owed
from engine.anniversary.book import JOB, Book, read_state
from engine.anniversary.policies.amendment import note_earlier_premium_years
from engine.anniversary.policies.arrears_list import count_past_grace
from engine.anniversary.policies.holders import Holders
from engine.anniversary.rules.adoption import check_fit, redate, rules_predate_events
from engine.anniversary.rules.rulebook import RuleBook, RuleSources
from engine.anniversary.runs.queries.live import LiveRun, live_runs
from engine.exports import Export
from engine.job import Detail, Details, Gauge, Job, JobReport, Scheduled
from engine.logbook.nights import oddities
from engine.logbook.runs import run_history
from engine.scheduler import pauses
from engine.scheduler.attention import Attention, Finding, JobStatus, Severity
from engine.scheduler.engine import Worker
from engine.scheduler.occurrences import Firings
from engine.store.clock import now as database_now

RUNNING = Detail[list[LiveRun]]("running")

# A transaction that was open at a backup stamped its rows a little earlier.
_LONGEST_TRANSACTION = timedelta(hours=1)


class AnniversaryJob(Job):
    name = JOB

    @cached_property
    def book(self) -> Book:
        return Book(self.db, RuleBook(RuleSources.read(self.config)))

    def workers(self, *, beside_console: bool) -> list[Worker]:
        from engine.anniversary.worker import AnniversaryWorker, RulesCheck

        if not self.config.products:
            return []
        self.book.rules.check()
        places = self.config.jurisdictions
        return [
            RulesCheck(self.book),
            *(AnniversaryWorker(self.book, each, beside_console=beside_console) for each in places),
        ]

    def schedules(self, connection: Connection) -> dict[str, Scheduled]:
        return {name: Scheduled(job=JOB, label=name) for name in map(owed.job_name, self.config.jurisdictions)}

    def upcoming(self, connection: Connection, now: datetime, until: datetime) -> Iterator[tuple[str, Firings]]:
        for place in self.config.jurisdictions if self.config.products else ():
            yield owed.job_name(place), owed.timetable(self.book, place, now).firings

    def report(self, connection: Connection, now: datetime, *, paused: bool, engine_alive: bool) -> JobReport:
        running = live_runs(self.db, connection)
        return JobReport(
            attention=[*attention.attention(self.book, connection, now, running), *self._odd_nights(connection, now)],
            schedules=list(attention.schedules(self.book, connection, now, running, paused)),
            details={RUNNING: running},
        )

    def closed_through(self, connection: Connection) -> date | None:
        return read_state(connection).closed_through

    def audience(self) -> Holders:
        return Holders(lambda: self.book)

    def pending(self, connection: Connection, now: datetime) -> list[JobStatus]:
        return list(
            attention.schedules(self.book, connection, now, running=[], paused=JOB in pauses.paused(connection))
        )

    def checks(self, connection: Connection) -> dict[str, Iterator[Finding]]:
        return {check.__name__: check(self.book, connection) for check in checks.CHECKS}

    def exports(self) -> dict[str, Export]:
        return exports.exports(self.book)

    def metrics(self, connection: Connection, now: datetime, details: Details) -> Iterator[Gauge]:
        owing = {(place,): owed.in_all(self.book, connection, place, now) for place in self.config.jurisdictions}
        counts = {place: count for place, (count, _) in owing.items()}
        ages = {place: days for place, (_, days) in owing.items()}
        yield Gauge(
            "anniversaries_owed",
            "Policies whose next anniversary, notice or lapse is effective by today.",
            counts,
            ["jurisdiction"],
        )
        yield Gauge("anniversaries_oldest_owed_days", "Days since the oldest of them.", ages, ["jurisdiction"])

    def carry_over(self, replaced: Connection, restored: Connection, backup_ends: datetime) -> list[str]:
        lost.carry_over(replaced, restored, backup_ends - _LONGEST_TRANSACTION)
        return []

    def after_restore(self, connection: Connection, backup_ends: datetime, *, carried_over: bool) -> list[str]:
        if carried_over:
            return ["Anniversaries that run again keep their keys, if they come out the same."]
        return ["Anniversaries that run again get new keys. Have consumers reconcile before you resume the outbox."]

    def after_upgrade(self) -> None:
        """Dates the policies' notices and lapses, which a migration cannot do, since that takes the rules."""
        with self.book.changing() as connection:
            if rules_predate_events(connection):
                note_earlier_premium_years(connection)
                check_fit(self.book, connection)
                redate(self.book, connection)

    def health_fault(self, connection: Connection, now: datetime) -> str | None:
        stalled = any(run.is_stalled(now) for run in live_runs(self.db, connection))
        return "a run is making no progress" if stalled else None

    def past_grace(self) -> int:
        """Counts the policies that are in force although their grace has ended."""
        with self.db.reading() as connection:
            return count_past_grace(self.book, connection, database_now(connection))

    def _odd_nights(self, connection: Connection, now: datetime) -> Iterator[Attention]:
        """The engine's nights of the last day that stand out. An operator's own run says so as it ends."""
        ran = select(run_history.c.effective_date).where(
            run_history.c.updated_at > now - timedelta(days=1), run_history.c.by_engine, run_history.c.subject.is_(None)
        )
        for day, said in sorted(oddities(self.db, connection, connection.scalars(ran.distinct()).all()).items()):
            summary, remedy = (
                f"The run of {day} stands out: {'; '.join(said)}",
                "check it with vade runs, then quiet this",
            )
            yield Attention(f"{JOB}:{day}:odd", Severity.NOTICE, JOB, "odd_night", summary, remedy, effective_date=day)
