"""Prometheus metrics. They are read from the database, so every engine reports the same."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict
from typing import Any

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from engine.anniversary import owed
from engine.campaigns.queries.lookup import recent_counts
from engine.oversight.installation import Installation
from engine.oversight.status import StatusReport, status
from engine.scheduler.attention import Severity
from engine.scheduler.pauses import JobName

Samples = Mapping[Any, float | None]
"""By a tuple of the labels' values."""


def exposition(installation: Installation) -> bytes:
    registry = CollectorRegistry()
    registry.register(_Snapshot(installation))
    return generate_latest(registry)


def _gauge(name: str, description: str, labels: Iterable[str], samples: Samples) -> GaugeMetricFamily:
    gauge = GaugeMetricFamily(f"vade_{name}", description, labels=list(labels))
    for values, sample in samples.items():
        if sample is not None:
            gauge.add_metric(values, sample)
    return gauge


class _Snapshot(Collector):
    def __init__(self, installation: Installation) -> None:
        self._installation = installation

    def collect(self) -> Iterator[GaugeMetricFamily]:
        found = status(self._installation)
        items, paused = Counter(item.severity for item in found.attention), {pause.job for pause in found.paused}
        yield _gauge(
            "attention_items",
            "What vade status lists.",
            ["severity"],
            {(each.name.lower(),): items[each] for each in Severity},
        )
        yield _gauge(
            "engines", "Engines that are alive and awake.", [], {(): sum(not each.silent for each in found.engines)}
        )
        yield _gauge(
            "paused", "1 while a job is paused.", ["work"], {(work.value,): work in paused for work in JobName}
        )
        late = {(job.job,): max(-job.seconds_until_due, 0) for job in found.jobs if job.seconds_until_due is not None}
        yield _gauge("lateness_seconds", "How long a schedule is past its instant.", ["schedule"], late)
        yield _gauge("outbox_backlog", "Messages not yet published.", [], {(): found.outbox.count})
        age = (found.now - (found.outbox.oldest or found.now)).total_seconds()
        yield _gauge("outbox_oldest_seconds", "The age of the oldest of them.", [], {(): age})
        yield from self._anniversaries(found)
        yield from self._campaigns(found)
        yield from _invoices(found)

    def _anniversaries(self, found: StatusReport) -> Iterator[GaugeMetricFamily]:
        book = self._installation.book
        with book.db.reading() as connection:
            owing = {(place,): owed.in_all(book, connection, place, found.now) for place in book.config.jurisdictions}
        counts = {place: count for place, (count, _) in owing.items()}
        yield _gauge(
            "anniversaries_owed", "Policies whose next anniversary is effective by today.", ["jurisdiction"], counts
        )
        ages = {place: days for place, (_, days) in owing.items()}
        yield _gauge("anniversaries_oldest_owed_days", "Days since the oldest of them.", ["jurisdiction"], ages)

    def _campaigns(self, found: StatusReport) -> Iterator[GaugeMetricFamily]:
        if self._installation.config.mail:
            with self._installation.db.reading() as connection:
                funnels = recent_counts(self._installation.mail, connection, found.now)
            samples = {
                (name, stage): count for name, counts in funnels.items() for stage, count in asdict(counts).items()
            }
            yield _gauge(
                "campaign_recipients", "Cumulative counts of recent campaigns.", ["campaign", "stage"], samples
            )


def _invoices(found: StatusReport) -> Iterator[GaugeMetricFamily]:
    if not (desk := found.invoicing):
        return
    yield _gauge("invoices_queued", "Invoices with no number yet.", [], {(): desk.queued})
    yield _gauge("invoice_messages_parked", "Messages that could not be queued.", [], {(): desk.parked})
    for name, description, samples in (
        ("invoices_in_flight", "Numbered and unanswered.", [each.in_flight for each in desk.series]),
        ("invoices_troubled", "Rejected or in conflict.", [each.troubled for each in desk.series]),
        ("invoice_series_stopped", "1 while it is stopped.", [bool(each.stopped) for each in desk.series]),
        (
            "invoice_lock_wait_p99_seconds",
            "Over its last 1,000.",
            [_seconds(each.lock_wait_p99_ms) for each in desk.series],
        ),
        (
            "invoice_lock_hold_p99_seconds",
            "Over its last 1,000.",
            [_seconds(each.lock_hold_p99_ms) for each in desk.series],
        ),
    ):
        yield _gauge(
            name,
            description,
            ["series"],
            {(each.series,): value for each, value in zip(desk.series, samples, strict=True)},
        )


def _seconds(milliseconds: float | None) -> float | None:
    return milliseconds and milliseconds / 1000
