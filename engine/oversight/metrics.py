"""Prometheus metrics. They are read from the database, so every engine reports the same."""

from collections import Counter
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from engine.job import BaseInstallation, Gauge
from engine.oversight import lateness
from engine.oversight.status import status
from engine.scheduler.attention import Severity


def exposition(installation: BaseInstallation) -> bytes:
    """The body of `/metrics`."""
    registry = CollectorRegistry()
    registry.register(_Snapshot(installation))
    return generate_latest(registry)


class _Snapshot(Collector):
    def __init__(self, installation: BaseInstallation) -> None:
        self._installation = installation

    def collect(self) -> list[GaugeMetricFamily]:
        families: dict[str, GaugeMetricFamily] = {}
        for gauge in _gauges(self._installation):
            empty = GaugeMetricFamily(f"vade_{gauge.name}", gauge.description, labels=gauge.labels)
            family = families.setdefault(gauge.name, empty)
            for values, sample in gauge.samples.items():
                if sample is not None:
                    family.add_metric(values, sample)
        return list(families.values())


def _gauges(installation: BaseInstallation) -> Iterator[Gauge]:
    found = status(installation)
    items, paused = Counter(item.severity for item in found.attention), {pause.job for pause in found.paused}
    by_severity = {(each.name.lower(),): items[each] for each in Severity}
    late = {(job.job,): max(-job.seconds_until_due, 0) for job in found.jobs if job.seconds_until_due is not None}
    yield Gauge("attention_items", "What vade status lists.", by_severity, ["severity"])
    yield Gauge("engines", "Engines that are alive and awake.", {(): sum(not each.silent for each in found.engines)})
    yield Gauge(
        "paused", "1 while a job is paused.", {(job.name,): job.name in paused for job in installation.jobs}, ["work"]
    )
    with installation.db.reading() as connection:
        for name, due_at in lateness.waiting_since(installation, connection).items():
            late[name,] = max(late.get((name,), 0), round((found.now - due_at).total_seconds()))
        yield Gauge("lateness_seconds", "How long a schedule is past its instant.", late, ["schedule"])
        for job in installation.jobs:
            yield from job.metrics(connection, found.now, found.details)
