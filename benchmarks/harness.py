"""Installations to measure, and the measuring of whole commands."""

import csv
import os
import random
import shutil
import sqlite3
import statistics
import subprocess
import sys
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import psycopg
from pydantic import SecretStr

from console.demo.book import FAMILY_NAMES, GIVEN_NAMES
from engine.config import Config, DatabaseSettings
from engine.config_file import load_config
from tests.support.servers import PostgreSQL

VADE = str(Path(sys.executable).with_name("vade"))
DAY = date(2026, 6, 10)
DUE = 47_000

_PRODUCTS = ("endowment", "endowment", "whole_life", "term")
# A process starts with its parent's peak memory as its own, so a small one starts what is measured.
_STOPWATCH = """
import os, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print("", os.waitstatus_to_exitcode(status), time.perf_counter() - started, usage.ru_maxrss)
"""


@dataclass(frozen=True)
class Timing:
    seconds: float
    megabytes: float
    """The peak of the largest process."""

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:.0f} MB"


@dataclass(frozen=True)
class Bench:
    folder: Path
    server: PostgreSQL | None
    rounds: int

    def median(self, measure: Callable[[], Timing]) -> Timing:
        timings = [measure() for _ in range(self.rounds)]
        return Timing(statistics.median(each.seconds for each in timings), max(each.megabytes for each in timings))

    @contextmanager
    def site(self, copy_of: "Site | None" = None, settings: str = "") -> Iterator["Site"]:
        """The config that `vade init` writes, with `settings` after it."""
        name = f"bench_{uuid.uuid4().hex[:8]}"
        site = Site(self.folder / name, self.server.url(name) if self.server else None)
        site.folder.mkdir()
        (site.folder / "config.toml").write_text((Path(__file__).parents[1] / "config.toml").read_text() + settings)
        if self.server:
            self.server.execute(
                f"CREATE DATABASE {name} TEMPLATE {copy_of.folder.name if copy_of else 'template0'} STRATEGY FILE_COPY"
            )
        elif copy_of:
            shutil.copytree(copy_of.folder / "data", site.folder / "data")
        os.sync()
        try:
            yield site
        finally:
            shutil.rmtree(site.folder)
            if self.server:
                self.server.execute(f"DROP DATABASE {name} WITH (FORCE)")


@dataclass(frozen=True)
class Site:
    folder: Path
    url: str | None

    @property
    def environment(self) -> dict[str, str]:
        clean = {name: value for name, value in os.environ.items() if not name.startswith("VADE_")}
        return clean | {"VADE_INTEGRATOR_KEY": "bench"} | ({"VADE_DATABASE_URL": self.url} if self.url else {})

    def config(self) -> Config:
        config = load_config(self.folder / "config.toml", use_environment=False)
        return config.model_copy(update={"database": DatabaseSettings(url=SecretStr(self.url))}) if self.url else config

    def connect(self) -> closing[Any]:
        return closing(psycopg.connect(self.url) if self.url else sqlite3.connect(self.folder / "data/vade.db"))

    def scalar(self, query: str) -> int:
        with self.connect() as connection:
            return int(connection.execute(query).fetchone()[0])

    def start(self, *arguments: object) -> "subprocess.Popen[bytes]":
        with (self.folder / "log").open("ab") as log:
            return subprocess.Popen(
                [VADE, *map(str, arguments)], cwd=self.folder, env=self.environment, stdout=log, stderr=log
            )

    def vade(self, *arguments: object, allowed: tuple[int, ...] = (0,)) -> Timing:
        command = [sys.executable, "-S", "-c", _STOPWATCH, VADE, *map(str, arguments)]
        ran = subprocess.run(command, cwd=self.folder, env=self.environment, capture_output=True, text=True)
        status, seconds, kilobytes = ran.stdout.split()[-3:]
        assert int(status) in allowed, ran.stdout[-2000:] + ran.stderr[-2000:]
        return Timing(float(seconds), int(kilobytes) / 1024)

    @contextmanager
    def serving(self) -> Iterator["subprocess.Popen[bytes]"]:
        engine = self.start("serve")
        try:
            yield engine
        finally:
            engine.terminate()
            engine.wait()

    def load(self, due: int, others: int = 0, *, day: date = DAY, as_of: date | None = None) -> Timing:
        write_book(self.folder / "book.csv", due, others, day)
        return self.vade("policy", "import", "book.csv", "--as-of", as_of or day - timedelta(days=1))


def write_book(path: Path, due: int, others: int, day: date, products: Sequence[str] = _PRODUCTS) -> None:
    """Those due on `day` are scattered through the book, as they would be."""
    chance = random.Random(47)
    due_places = set(chance.sample(range(due + others), due))
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        columns = (
            "policy_id product jurisdiction issue_date issue_age term_years sum_assured premium paid_to holder_name"
        )
        writer.writerow(columns.split())
        for place in range(due + others):
            issued = day.replace(year=day.year - 4 * chance.randint(1, 4))
            issued += timedelta(days=0 if place in due_places else chance.randint(2, 362))
            product, cover = products[place % len(products)], chance.randrange(50, 900) * 1000
            term = "" if product == "whole_life" else chance.choice((20, 25, 30))
            name = f"{chance.choice(GIVEN_NAMES)} {chance.choice(FAMILY_NAMES)}"
            writer.writerow(
                (
                    f"P{place:08}",
                    product,
                    "TR",
                    issued,
                    chance.randint(20, 55),
                    term,
                    cover,
                    cover // 30,
                    f"{day.year + 2}-01-01",
                    name,
                )
            )


def percentile(samples: list[float], share: float) -> float:
    return sorted(samples)[min(int(len(samples) * share), len(samples) - 1)]


def resident_megabytes(pid: int) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def report(what: str, figure: object) -> None:
    print(f"  {what:<58} {figure}", flush=True)
