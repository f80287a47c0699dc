"""An installation to test with, driven through the command line."""

import csv
import io
import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
import uuid
from collections import defaultdict
from contextlib import chdir, closing, contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path

import psycopg

from console.cli import main
from engine.config.anniversary import BUILT_IN_STEPS
from engine.config_file import load_config
from engine.exports import Format, Selection
from engine.oversight.export import export
from engine.scheduler import presence
from engine.service import build_engine, open_for_reading, open_for_writing
from tests.support import clock, reuse
from tests.support.servers import eventually, postgresql_program

ROOT = Path(__file__).parents[2]
NOW = "2025-03-20T10:00:00Z"
DAY = "2025-03-12"
CUT_OVER = "2025-03-11"
BECAUSE = "--reason", "a test"
_IN_A_SNAPSHOT = (
    "policies", "anniversaries", "events", "receipts", "journal", "outbox", "audit",
    "invoices", "deliveries", "suppressions", "consents",
)  # fmt: skip


def toml(value):
    if isinstance(value, dict):
        return (
            "{"
            + ", ".join(f"{json.dumps(key)} = {toml(each)}" for key, each in value.items() if each is not None)
            + "}"
        )
    if isinstance(value, list):
        return "[" + ", ".join(map(toml, value)) + "]"
    return str(value) if isinstance(value, date) else json.dumps(value, ensure_ascii=False)


def product(plan="endowment", **settings):
    basis = {"currency": "TRY", "mortality": "sult", "interest": 0.05, "bonus_rate": 0.03, "on_arrears": "lapse"}
    return {"plan": plan, "calendar": [{}]} | basis | settings


def policy(policy_id, **columns):
    """A twenty-year endowment with its tenth anniversary on DAY."""
    contract = {"product": "plan", "jurisdiction": "TR", "issue_date": "2015-03-12", "issue_age": 40, "term_years": 20}
    rest = {"sum_assured": 100_000, "premium": 3500, "paid_to": "2026-03-12", "holder_name": "Gül Işık"}
    return {"policy_id": policy_id} | contract | rest | columns


@dataclass
class Result:
    status: int
    out: str
    err: str


class Company:
    def __init__(self, folder, postgresql_url=None):
        self.folder, self.postgresql_url, self._processes = folder, postgresql_url, []
        self._clock_file = clock.file_for(postgresql_url) if postgresql_url else folder / "clock"
        self.travel(NOW)
        self.configure()

    def travel(self, instant, frozen=False):
        """Time really passes: every clock moves, the monotonic one too."""
        self._set_clock(clock.setting(instant, frozen))

    def wrong_clocks(self, database=timedelta(), host=timedelta()):
        """With both, the only clock has leapt. With neither, they are right again."""
        self._set_clock(self._clock._replace(database_error=database.total_seconds(), host_error=host.total_seconds()))

    def hurry(self, condition, step_seconds=25):
        """Waits for it while moving the clock on, so that no back-off has to be sat through."""

        def check():
            if not (result := condition()):
                self._set_clock(self._clock._replace(shift=self._clock.shift + step_seconds))
                installation.db.wakeup.send()
                time.sleep(0.1)
            return result

        def engines_have_caught_up():
            """Until its next heartbeat, an engine looks as if it had been silent for all that time."""
            with installation.db.reading() as connection:
                return not any(each.silent for each in presence.alive(installation.db, connection))

        with self.installation() as installation:
            result = eventually(check)
            eventually(engines_have_caught_up)
            return result

    def _set_clock(self, setting):
        self._clock = setting
        if self.postgresql_url:
            self.sql(f"UPDATE test.clock SET speed = {setting.speed}, shift = {setting.shift + setting.database_error}")
        draft = self._clock_file.with_suffix(".new")
        draft.write_text(" ".join(map(str, setting)))
        draft.replace(self._clock_file)

    def configure(self, plan=None, file="config.toml", **sections):
        document = {
            "business": {"name": "Deneme Hayat", "zone": "Europe/Istanbul"},
            "database": {"url": self.postgresql_url or "sqlite:///data/vade.db"},
            "jurisdictions": {"TR": {"zone": "Europe/Istanbul", "holidays": "TR"}},
            "products": {"plan": plan or product()},
        } | sections
        self.write(file, "".join(f"{name} = {toml(section)}\n" for name, section in document.items()))

    def add_step(self, body, after="valuation", **settings):
        """`body` is that of `def extra(work)`, with os, subprocess and time at hand."""
        lines = "".join(f"    {line}\n" for line in body.strip("\n").split("\n"))
        self.write("ours.py", f"import os, subprocess, time\ndef extra(work):\n{lines}")
        steps = list(BUILT_IN_STEPS)
        steps.insert(steps.index(after) + 1, "ours:extra")
        self.configure(product(steps=steps, **settings))

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def write_rows(self, name, rows):
        text = io.StringIO()
        writer = csv.DictWriter(text, list({column: None for row in rows for column in row}))
        writer.writeheader()
        writer.writerows(rows)
        return self.write(name, text.getvalue())

    def vade(self, *arguments, status=0):
        out, err, code = io.StringIO(), io.StringIO(), 0
        with chdir(self.folder), redirect_stdout(out), redirect_stderr(err):
            try:
                main([str(argument) for argument in arguments])
            except SystemExit as stop:
                code = stop.code
        assert status is None or code == status, f"{arguments} exited {code}\n{out.getvalue()}\n{err.getvalue()}"
        return Result(code, out.getvalue(), err.getvalue())

    def json(self, *arguments, status=0):
        return json.loads(self.vade(*arguments, "--json", status=status).out)

    def refusal(self, *arguments):
        """Also checks that nothing changed."""
        before = self.snapshot()
        message = self.vade(*arguments, status=2).err
        assert self.snapshot() == before
        return message

    def snapshot(self):
        found = {what: io.StringIO() for what in _IN_A_SNAPSHOT}
        with open_for_reading(load_config(self.folder / "config.toml")) as installation:
            for what, text in found.items():
                export(installation, what, Selection(), text, Format.JSONL)
        return {what: [json.loads(line) for line in text.getvalue().split("\n")[:-1]] for what, text in found.items()}

    def export(self, what, *options):
        return [
            json.loads(line) for line in self.vade("export", what, "--format", "jsonl", *options).out.split("\n")[:-1]
        ]

    def load(self, *policies, as_of=CUT_OVER, correction=False, status=0):
        options = "--as-of", as_of, *(("--correction", *BECAUSE) if correction else ())
        return self.json("policy", "import", self.write_rows("book.csv", policies), *options, status=status)

    def pay(self, through, status=0, **paid_to):
        """With no payments, the feed repeats one that is known, since an empty one would be no evidence."""
        paid_to = paid_to or dict(self.sql("SELECT policy_id, paid_to FROM policies WHERE paid_to IS NOT NULL LIMIT 1"))
        feed = "policy_id,paid_to\n" + "".join(f"{policy_id},{day}\n" for policy_id, day in paid_to.items())
        return self.json("policy", "payments", self.write("feed.csv", feed), "--through", through, status=status)

    def run(self, *options, day=DAY, status=0):
        return self.json("run", "--date", day, *options, status=status)

    def policies(self):
        return {row["policy_id"]: row for row in self.export("policies")}

    def anniversaries(self):
        """Each policy's latest."""
        return {row["policy_id"]: row for row in self.export("anniversaries")}

    def balances(self, *options):
        sums = defaultdict(Decimal)
        for line in self.export("journal", *options):
            sums[line["account"]] += Decimal(line["debit"]) - Decimal(line["credit"])
        return {account: str(total) for account, total in sums.items() if total}

    def messages(self, topic):
        return [row["payload"] for row in self.export("outbox") if row["topic"] == topic]

    def attention(self):
        return self.json("status", status=None)["attention"]

    def connect(self):
        if self.postgresql_url:
            return closing(psycopg.connect(self.postgresql_url))
        return closing(sqlite3.connect(self.folder / "data/vade.db", timeout=30))

    def sql(self, *statements):
        with self.connect() as connection:
            for statement in statements:
                cursor = connection.execute(statement)
            rows = cursor.fetchall() if cursor.description is not None else None
            connection.commit()
        return rows

    def back_up(self):
        reuse.stop_keeping_connections()  # none may outlive the database that this backup will replace
        file = self.folder / f"backup-{uuid.uuid4().hex}"
        if self.postgresql_url:
            subprocess.run([postgresql_program("pg_dump"), "-Fc", "-Z0", "-f", file, self.postgresql_url], check=True)
        else:
            self.vade("backup", file)
        return file

    def restore(self, backup, *, readable=True):
        """As the runbook says, with the replaced database at hand or lost. Returns what Vade said."""
        if not self.postgresql_url:
            if not readable:
                shutil.rmtree(self.folder / "data")
            return self.vade("restore", backup, *BECAUSE).out
        server, _, name = self.postgresql_url.rpartition("/")
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"DROP DATABASE IF EXISTS {name}_replaced")
            connection.execute(f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '{name}'")
            connection.execute(f"ALTER DATABASE {name} RENAME TO {name}_replaced")
            connection.execute(f"CREATE DATABASE {name}")
        subprocess.run([postgresql_program("pg_restore"), "-1", "-d", self.postgresql_url, backup], check=True)
        self._set_clock(self._clock)
        replaced = ["--replaced", f"{self.postgresql_url}_replaced"] if readable else []
        return self.vade("db", "restored", *replaced, *BECAUSE).out

    def installation(self):
        return open_for_writing(load_config(self.folder / "config.toml"))

    @contextmanager
    def engine(self):
        """In this process."""
        with self.installation() as installation:
            engine = build_engine(installation)
            engine.start()
            try:
                yield engine
            finally:
                engine.stop()

    def command(self, *arguments):
        """For a process of its own."""
        return [
            sys.executable,
            "-m",
            "tests.support.clock",
            "--config",
            str(self.folder / "config.toml"),
            *map(str, arguments),
        ]

    def start(self, *arguments):
        with (self.folder / "log").open("a") as log:
            options = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log, "start_new_session": True}
            self._processes.append(subprocess.Popen(self.command(*arguments), cwd=self.folder, **options))
        return self._processes[-1]

    def kill(self, process):
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    def close(self):
        for process in self._processes:
            self.kill(process)
        if self.postgresql_url:
            self._clock_file.unlink(missing_ok=True)
