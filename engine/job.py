"""What a job offers the rest of Vade. Status, verify, exports, metrics and restores reach every job through this."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from http import HTTPStatus
from typing import Any, ClassVar, Generic, TypeVar, cast

from sqlalchemy import Connection

from engine.archive import Archivable
from engine.audience import Audience
from engine.config import Config
from engine.errors import Refusal
from engine.exports import Export
from engine.scheduler import pauses
from engine.scheduler.attention import Attention, Finding, JobStatus
from engine.scheduler.engine import Worker
from engine.scheduler.occurrences import Firings
from engine.store.database import Database
from engine.text import quoted

T = TypeVar("T")
JobT = TypeVar("JobT", bound="Job")

Details = Mapping[str, object]
"""The facts that single jobs add to `vade status`, by name."""


@dataclass(frozen=True)
class Detail(Generic[T]):
    """The name and type of a fact that one job adds to the JSON of `vade status`, and that its screens read."""

    name: str

    def of(self, details: Details) -> T:
        return cast("T", details[self.name])


@dataclass(frozen=True, slots=True, kw_only=True)
class JobReport:
    """One job's part of `vade status`."""

    attention: Sequence[Attention] = ()
    schedules: Sequence[JobStatus] = ()
    details: Mapping[Detail[Any], object] = field(default_factory=dict)
    lacks: str | None = None
    """The section without which this config cannot look at the job."""


@dataclass(frozen=True, slots=True)
class Gauge:
    """A metric. Each sample is keyed by the values of the labels, and one that is None is left out."""

    name: str
    description: str
    samples: Mapping[Any, float | None]
    labels: Sequence[str] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Scheduled:
    """One of a job's schedules: the job that a pause would name, and what an operator calls the schedule."""

    job: str
    label: str


@dataclass(frozen=True, slots=True)
class HttpReply:
    """A job's answer to a request on the `[http]` listener."""

    status: HTTPStatus
    html: str


class Job(ABC):
    """One kind of work, such as anniversaries, on one installation.

    What would be a silent fault if it were left out is abstract. A job that the config leaves off is still asked, since
    its data must still be checked and exported.
    """

    name: ClassVar[str]
    """What `vade pause` calls it."""

    def __init__(self, db: Database, config: Config) -> None:
        self.db, self.config = db, config
        self.colleagues: Sequence[Job] = ()
        """Every job of the installation. One job reaches another only through the methods of this class."""

    @abstractmethod
    def workers(self, *, beside_console: bool) -> Sequence[Worker]:
        """The workers that an engine runs for this job. `beside_console` says that the process also draws a screen."""

    @abstractmethod
    def report(self, connection: Connection, now: datetime, *, paused: bool, engine_alive: bool) -> JobReport:
        """What needs attention, and when the job next works."""

    @abstractmethod
    def checks(self, connection: Connection) -> Mapping[str, Iterator[Finding]]:
        """The checks of `vade verify`, by name. Each yields the broken guarantees that it finds."""

    @abstractmethod
    def exports(self) -> Mapping[str, Export]:
        """The tables of `vade export`, by name."""

    @abstractmethod
    def metrics(self, connection: Connection, now: datetime, details: Details) -> Iterable[Gauge]:
        """The gauges of `/metrics`. `details` has those of the job's report."""

    @abstractmethod
    def after_restore(self, connection: Connection, backup_ends: datetime, *, carried_over: bool) -> Sequence[str]:
        """Makes it safe to go on without knowing what was done since the backup. Returns notes for the operator."""

    def carry_over(self, replaced: Connection, restored: Connection, backup_ends: datetime) -> Sequence[str]:
        """Copies what it can from the database that a restore has replaced. Returns notes for the operator."""
        return ()

    def closed_through(self, connection: Connection) -> date | None:
        """The last day of the closed accounting periods, from the job that keeps the ledger."""
        return None

    def archivables(self) -> Sequence[Archivable]:
        """Its tables whose old rows `vade archive` may move to files."""
        return ()

    def after_upgrade(self) -> None:  # noqa: B027 (most migrations need nothing more)
        """Completes a migration with what only the config can tell. It may be called again."""

    def after_clock_accepted(self, connection: Connection, now: datetime) -> Sequence[str]:
        """Brings back whatever a clock that was ahead has put off. Returns notes for the operator."""
        return ()

    def pending(self, connection: Connection, now: datetime) -> Sequence[JobStatus]:
        """Every instant that `vade doctor` should show. By default, those of the schedules in the job's report."""
        report = self.report(connection, now, paused=self.name in pauses.paused(connection), engine_alive=True)
        return [schedule for schedule in report.schedules if schedule.next_utc]

    def upcoming(self, connection: Connection, now: datetime, until: datetime) -> Iterable[tuple[str, Firings]]:
        """Its schedules that may fire by then, each with the name that an operator knows it by."""
        return ()

    def schedules(self, connection: Connection) -> Mapping[str, Scheduled]:
        """Each of its schedules, past ones too, by the name under which its occurrences are stored."""
        return {}

    def health_fault(self, connection: Connection, now: datetime) -> str | None:
        """A few public words on why `/healthz` should fail, or None."""
        return None

    def page(self, method: str, path: str) -> HttpReply | None:
        """The answer to an HTTP request, or None if the path is not this job's."""
        return None

    def audience(self) -> Audience | None:
        """The people that this job knows and a campaign may be sent to, if it knows any."""
        return None

    def close(self) -> None:  # noqa: B027 (most jobs keep nothing open)
        """Lets go of whatever the job has opened."""


class BaseInstallation:
    """A config, its database, and one of each kind of job. Code that must not know the jobs takes this type."""

    def __init__(self, config: Config, db: Database, kinds: Iterable[type[Job]]) -> None:
        self.config, self.db = config, db
        self.jobs = tuple(kind(db, config) for kind in kinds)
        for job in self.jobs:
            job.colleagues = self.jobs

    def job(self, kind: type[JobT]) -> JobT:
        return next(job for job in self.jobs if isinstance(job, kind))

    def job_names(self, choice: str = "all") -> list[str]:
        """The jobs that an operator means by a name, or by "all"."""
        names = [job.name for job in self.jobs]
        if choice not in ("all", *names):
            raise Refusal(
                "unknown_job", f"There is no job {quoted(choice)}. Choose from {', '.join(names)}, or all.", jobs=names
            )
        return names if choice == "all" else [choice]

    def closed_through(self, connection: Connection) -> date | None:
        return max(filter(None, (job.closed_through(connection) for job in self.jobs)), default=None)

    def close(self) -> None:
        for job in self.jobs:
            job.close()
