"""A shift on one page: what ran, what went wrong, who did what, and what is still open."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from typing import NamedTuple

from sqlalchemy import func, select

from engine.audit import ENGINE_PREFIX, audit
from engine.clock.walltime import parse_date, parse_instant, parse_wall, resolve, start_of
from engine.clock.zones import zone
from engine.command import fields_of
from engine.errors import Refusal
from engine.job import BaseInstallation
from engine.logbook import incidents
from engine.logbook.incidents import Incident
from engine.logbook.nights import with_oddities
from engine.logbook.runs import PastRun, RunOutcome, read_runs, run_history
from engine.oversight import lateness
from engine.oversight.approvals.requests import RequestState
from engine.oversight.lateness import PastOccurrence
from engine.oversight.status import StatusReport, status
from engine.scheduler import presence
from engine.scheduler.attention import OVERDUE_AFTER, Attention
from engine.scheduler.occurrences import WHOLE_ROWS, occurrences
from engine.scheduler.presence import Span
from engine.text import duration, quoted

SHIFT = timedelta(hours=12)
_LINES_A_SECTION = 12


@dataclass(frozen=True, slots=True, kw_only=True)
class Deed:
    """An operator's audit entries of one action and reason, taken together."""

    at: datetime
    actor: str
    action: str
    subject: str
    reason: str | None
    approver: str | None
    entries: int


class HandoverSection(NamedTuple):
    title: str
    lines: list[str]


@dataclass(frozen=True, slots=True, kw_only=True)
class Handover:
    business: str
    zone: str
    since: datetime
    until: datetime
    runs: list[PastRun]
    occurrences: list[PastOccurrence]
    downtime: list[Span]
    incidents: list[Incident]
    deeds: list[Deed]
    open: list[Attention]
    quieted: list[Attention]

    @property
    def document(self) -> dict[str, object]:
        flat = {"runs": [each.fields for each in self.runs], "occurrences": [each.fields for each in self.occurrences]}
        return fields_of(self) | flat

    @property
    def title(self) -> str:
        return f"{self.business}, {lateness.in_words(Span(self.since, self.until), self.zone)}"

    def sections(self) -> list[HandoverSection]:
        """The page. A long section is cut, and names the command that has the rest."""
        # A run that went well is the least news, so it is the first to be cut.
        runs = sorted(self.runs, key=lambda run: run.outcome is RunOutcome.FINISHED and not run.odd)
        is_run = {f"anniversary {run.jurisdiction}" for run in self.runs if run.by_engine}
        others = [each for each in self.occurrences if each.job not in is_run and not each.dropped_at]
        still_open = [f"{each.summary} -> {each.remedy}" for each in self.open]
        # A request and its approval are both named by the deed that they led to, or under "Still open".
        deeds = [each for each in self.deeds if each.action not in ("approvals request", "approvals approve")]
        deeds.sort(key=lambda each: not (each.approver or each.action in ("approvals emergency", "restore")))
        return [
            _section("What ran", [*map(self._run, runs), *map(self._occurrence, others)], "runs"),
            _section("What went wrong", list(self._troubles()), "incidents"),
            _section("Who did what", list(map(self._deed, deeds)), "export audit"),
            _section("Still open", [*still_open, *(f"(quieted) {each.summary}" for each in self.quieted)], "status"),
        ]

    def lines(self) -> list[str]:
        parts = (["", section.title, *(f"  {line}" for line in section.lines)] for section in self.sections())
        return [self.title, *(line for part in parts for line in part)]

    def _clock(self, instant: datetime) -> str:
        is_long = self.until - self.since > timedelta(hours=24) or instant < self.since
        return format(instant.astimezone(zone(self.zone)), "%m-%d %H:%M" if is_long else "%H:%M")

    def _run(self, run: PastRun) -> str:
        what = " ".join(str(each) for each in (run.kind, run.effective_date, run.jurisdiction, run.subject) if each)
        return f"{self._clock(run.started_at)} {_cut(what, 60)}, by {run.actor}: {describe_run(run)}"

    def _occurrence(self, each: PastOccurrence) -> str:
        ended = f"finished {self._clock(each.finished_at)}" if each.finished_at else "not finished"
        return f"{self._clock(each.due_at)} {each.job}: {ended}"

    def _troubles(self) -> Iterator[str]:
        reportable = [each for each in self.incidents if each.reportable]
        counts = Counter(each.kind for each in reportable)
        for kind, first in {each.kind: each for each in reversed(reportable)}.items():
            more = f", and {counts[kind] - 1:,} more like it" if counts[kind] > 1 else ""
            yield f"{self._clock(first.opened_at)} REPORTABLE: {first.summary}{more}"
        yield from (f"No engine ran {lateness.in_words(span, self.zone)}" for span in self.downtime)
        for late in (each for each in self.occurrences if each.is_late):
            how = f"started {duration(late.late_seconds)} late" if late.started_at else "has not started"
            how = "was not run" if late.dropped_at else how
            yield f"{self._clock(late.due_at)} {late.job} {'; '.join([how, *late.why_late])}"
        for each in self.incidents:
            if (
                not each.reportable
                and each.kind != RequestState.PENDING
                and (each.cleared_at or each.opened_at >= self.since)
            ):
                ended = f"cleared {self._clock(each.cleared_at)}" if each.cleared_at else "still open"
                yield f"{self._clock(each.opened_at)} {each.summary} ({ended})"

    def _deed(self, deed: Deed) -> str:
        more = f" and {deed.entries - 1:,} more" if deed.entries > 1 else ""
        approved = f", approved by {deed.approver}" if deed.approver else ""
        why = f": {deed.reason}" if deed.reason else ""
        return f"{self._clock(deed.at)} {deed.actor} {deed.action} {_cut(deed.subject, 40)}{more}{approved}{why}"


def describe_run(run: PastRun) -> str:
    """How a run ended, with its counts, and what was odd about it."""
    counts = (f"{run.counts[name]:,} {name}" for name in ("failed", "waiting", "held", "lapsed") if run.counts[name])
    said = ", ".join([f"{run.counts['done']:,} done", *counts])
    if run.outcome is not RunOutcome.FINISHED:
        return f"{run.outcome} at {said}" + (f": {run.stopped}" if run.stopped else ", or more")
    return f"{said} in {duration(run.seconds)}" + (f". Odd: {'; '.join(run.odd)}" if run.odd else "")


def handover(installation: BaseInstallation, since_text: str | None = None) -> Handover:
    found, place = status(installation), installation.config.business.zone
    return handover_since(installation, found, _start_of_shift(since_text, found.now, place) if since_text else None)


def handover_since(installation: BaseInstallation, found: StatusReport, since: datetime | None) -> Handover:
    db, place, since = installation.db, installation.config.business.zone, since or found.now - SHIFT
    with db.reading() as connection:
        ran = select(run_history).where(run_history.c.updated_at >= since).order_by(run_history.c.id)
        due = WHOLE_ROWS.where(func.coalesce(occurrences.c.finished_at, found.now) >= since)
        alike = audit.c["actor", "action", "reason", "approver"]
        done = (
            select(func.min(audit.c.at).label("at"), func.min(audit.c.subject).label("subject"), *alike)
            .add_columns(func.count().label("entries"))
            .where(audit.c.at >= since, ~audit.c.actor.startswith(ENGINE_PREFIX))
            .group_by(*alike)
            .order_by(func.min(audit.c.id))
        )
        down = presence.downtime(db, connection, since)
        return Handover(
            business=found.business,
            zone=place,
            since=since,
            until=found.now,
            runs=with_oddities(db, connection, read_runs(db, connection.execute(ran).all())),
            occurrences=lateness.explained(
                installation, connection, connection.execute(due.order_by(occurrences.c.due_at)).all()
            ),
            downtime=[span for span in down if span.overlap(Span(since, found.now)) > OVERDUE_AFTER],
            incidents=list(incidents.since(connection, since)),
            deeds=[Deed(**row._asdict()) for row in connection.execute(done)],
            open=found.attention,
            quieted=found.acknowledged,
        )


def _section(title: str, lines: Sequence[str], command: str) -> HandoverSection:
    rest = len(lines) - _LINES_A_SECTION
    more = [f"... and {rest:,} more; see `vade {command}`"] if rest > 0 else []
    return HandoverSection(title, [*lines[:_LINES_A_SECTION], *more] or ["Nothing."])


def _cut(text: str, width: int) -> str:
    """Shortens a list of ids between two of them, since part of an id could be taken for another."""
    return text if len(text) <= width else f"{text[:width].rsplit(' ', 1)[0]}..."


def _start_of_shift(text: str, instant: datetime, place: str) -> datetime:
    """Reads a length of time, a time of day, a date, a wall time or an instant."""
    try:
        if found := re.fullmatch(r"(\d{1,4}) ?([hd])", text := text.strip()):
            return instant - timedelta(hours=int(found[1]) * (24 if found[2] == "d" else 1))
        if re.fullmatch(r"\d\d?:\d\d", text):
            today, clock = instant.astimezone(zone(place)).date(), time.fromisoformat(text.zfill(5))
            firings = (resolve(datetime.combine(today - timedelta(days=back), clock), place) for back in (0, 1))
            return next(each.instant for each in firings if each and each.instant <= instant)
        if ":" not in text:
            since = start_of(parse_date(text), place)
        elif datetime.fromisoformat(text).tzinfo:
            since = parse_instant(text)
        else:
            firing = resolve(parse_wall(text), place)
            assert firing
            since = firing.instant
    except (ValueError, Refusal):
        advice = 'Write $since like 8h, 2d, 20:00, 2027-01-04 or "2027-01-04 20:00".'
        raise Refusal("bad_value", f"{quoted(text)} is no time.", advice=advice) from None
    if since > instant:
        raise Refusal("future_date", f"{quoted(text)} is in the future.")
    return since
