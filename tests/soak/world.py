"""The company under trial, the servers around it, and a record of all that it was asked to do."""

import os
import random
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from tests.support import amqp, campaigns, invoices, life
from tests.support.company import BECAUSE, CUT_OVER, DAY, policy, product
from tests.support.servers import eventually

EVENTS, REQUESTS = "soak.events", "soak.invoices"
FIRST_DAY = date.fromisoformat(DAY)

APPROVERS = "checker", "third"

_INVOICES_A_DAY, _RECIPIENTS_A_DAY, _RECEIPTS_A_DAY = 24, 60, 20
# It makes a day last long enough for a fault to land in it.
_SLOW_STEP = "import time\ndef dawdle(work):\n    time.sleep({seconds})\n"
_EVERY_KEY = "SELECT key FROM outbox UNION SELECT key FROM archived_keys"
_EVERY_DELIVERY = (
    "(SELECT address, state FROM deliveries UNION ALL SELECT address, state FROM archived_deliveries) AS every"
)
_STEPS = ["lapse", "valuation", "slow:dawdle", "bonus", "tax", "regulatory", "journal", "letter"]


def make_book(days, seed):
    """Annual policies, of which some mature and some lapse, with notice or without; and monthly savers and pensions.

    The last few have no anniversary for a year, and are there to be terminated.
    """
    chance, book = random.Random(seed), []
    for day in (FIRST_DAY + timedelta(days=n) for n in range(days)):
        for _ in range(chance.choice((150, 150, 150, 1100))):
            terms = {"issue_date": day.replace(year=2015), "paid_to": "2040-01-01"}
            terms |= chance.choices(
                [
                    {"sum_assured": chance.randrange(10_000, 900_000)},
                    {"term_years": day.year - 2015},
                    {"paid_to": day - timedelta(days=chance.choice((31, 30)))},  # it lapses on that day, or the next
                    {"product": "monthly", "term_years": 30, "sum_assured": 0, "opening_reserve": 9000},
                    {"paid_to": day - timedelta(days=chance.choice((31, 30))), "jurisdiction": "NOTICED"},
                ],
                (83, 5, 3, 7, 2),
            )[0]
            book.append(policy(f"P{len(book):06}", **terms))
        for _ in range(10):
            book.append(life.member(f"P{len(book):06}", product="pension", issue_date=day.replace(year=2022)))
    return book + [policy(f"PT{n:04}", issue_date="2015-03-01", paid_to="2040-01-01") for n in range(5 * days)]


def recipients_on(day):
    return [f"{day}.{n}@example.org" for n in range(_RECIPIENTS_A_DAY)]


def receive(co, through, receipts):
    life.receive(co, through, *receipts, options=() if receipts else ("--nobody-paid",))


def serve_notices(co):
    """Records each notice that lacks it as served on its own date."""
    if unserved := co.sql("SELECT policy_id, unserved_since FROM policies WHERE unserved_since IS NOT NULL"):
        rows = [{"policy_id": policy_id, "served_on": day} for policy_id, day in unserved]
        co.vade("policy", "served", "--file", co.write_rows("served.csv", rows), status=None)


def install(co, book, step_seconds, **sections):
    co.write("slow.py", _SLOW_STEP.format(seconds=step_seconds))
    products = {
        "plan": product(steps=_STEPS),
        "monthly": product("savings", cycle="monthly", mortality=None, bonus_rate=0.08, steps=_STEPS),
        "pension": life.pension(),
    }
    places = {"TR": life.TURKEY, "NOTICED": life.TURKEY | {"notice_days": 2}}
    # The book is made to lapse in waves, which would otherwise be held for an operator.
    anniversary = {"schedule": "0 12 * * *", "catch_up_days": 365, "max_lapse_share": 1}
    co.configure(products=products, jurisdictions=places, anniversary=anniversary, **sections)
    co.travel(f"{CUT_OVER}T09:00:00Z")
    co.load(*book)


class _Backup(NamedTuple):
    file: Path
    closed: date | None
    endorsements: int
    terminations: int


class World:
    def __init__(self, co, postgresql, rabbitmq, integrator, relay, days, seed):
        self.co, self.postgresql, self.rabbitmq = co, postgresql, rabbitmq
        self.integrator, self.relay = integrator, relay
        self.book, self.today = make_book(days, seed), FIRST_DAY - timedelta(days=1)
        self.requested, self.addressed, self.endorsements = [], [], []
        self.terminations, self.receipts, self.prices = [], [], []
        self.closed, self.complaints = None, []
        self.lost_keys = set()
        """Those of messages that were made, and then lost in a restore."""
        self._chance, self._unsent, self._bodies, self._backup = random.Random(seed), [], {}, None
        install(
            co,
            self.book,
            0.008,
            broker={"url": rabbitmq.url, "events_queue": EVENTS, "invoice_queue": REQUESTS},
            invoicing=invoices.settings(integrator.url, timeout_seconds=5),
            mail=campaigns.mail(relay, late_after_minutes=525_600),
        )
        co.sql(*(f"CREATE ROLE {name} LOGIN IN ROLE vade" for name in APPROVERS))
        approvers = (word for name in APPROVERS for word in ("--approver", name))
        co.vade("approvals", "enable", *approvers, "--for", "terminate", *BECAUSE)

    def next_day(self):
        """The leap also ends every claim that is in flight, as a long freeze would.

        The day's run and its mail fall due last of all, at 09:00 UTC, so that the day's faults meet them.
        """
        self.today += timedelta(days=1)
        people = recipients_on(self.today)
        when = "--zone", "UTC", "--at", f"{self.today} 09:00"
        self.co.vade(*campaigns.creation(self.co, people, name=f"news-{self.today}"), *when)
        self.addressed += people
        self.co.travel(f"{self.today}T08:00:00Z")
        life.nobody_paid(self.co, self.today)
        self._load_receipts_and_prices()
        serve_notices(self.co)
        if self._backup:
            self._backup.file.unlink()
        self._backup = _Backup(self.co.back_up(), self.closed, len(self.endorsements), len(self.terminations))
        for request_id in (f"{self.today}.{n}" for n in range(_INVOICES_A_DAY)):
            buyer = self._chance.choice((invoices.FIRM, invoices.PERSON))
            body = invoices.request(request_id, buyer=buyer, note=f"order {request_id}.")
            self._unsent += [body] * self._chance.choice((1, 1, 2))
            self.requested.append(request_id)
            self._bodies[request_id] = body
        self.co.travel(f"{self.today}T09:00:00Z")

    def _load_receipts_and_prices(self):
        """Yesterday's prices and receipts, with some of the day before's receipts again, as a bank's file has."""
        chance, yesterday = self._chance, self.today - timedelta(days=1)
        members = [row["policy_id"] for row in self.book if row["product"] == "pension"]
        for _ in range(_RECEIPTS_A_DAY if yesterday >= FIRST_DAY else 0):
            kind = chance.choice(("premium", "premium", "state"))
            self.receipts.append(
                f"R{len(self.receipts)},{chance.choice(members)},{yesterday},{chance.randrange(100, 5000)},{kind}"
            )
        receive(self.co, yesterday, self.receipts[-_RECEIPTS_A_DAY - 5 :])
        prices = [f"{yesterday},{fund},{chance.uniform(5, 15):.4f}" for fund in ("AAA", "BBB", "DEV")]
        life.load_values(self.co, "prices", *prices)
        self.prices += prices

    def as_approver(self, name):
        """Commands in the block, and processes started in it, log in with that role."""
        return mock.patch.dict(os.environ, VADE_DATABASE_URL=self.co.postgresql_url.replace("//vade@", f"//{name}@"))

    def ask(self, command):
        """Returns the request's number."""
        return eventually(lambda: self.co.json(*command, status=None).get("id"), 90)

    def approve(self, number):
        """Sees to it that the request is approved, if nobody has yet."""

        def is_approved():
            with self.as_approver(APPROVERS[0]):
                self.co.vade("approvals", "approve", number, *BECAUSE, status=None)
            return self.co.sql(f"SELECT state = 'approved' FROM approval_requests WHERE id = {number}")[0][0]

        eventually(is_approved, 90)

    def post_requests(self):
        """Call it while the broker is up."""
        if self._unsent:
            amqp.put(self.rabbitmq.url, REQUESTS, self._unsent)
            self._unsent = []

    def restore(self, *, readable):
        """Then the operator does again what was lost, and the producer sends again what the database lacks."""
        co = self.co
        before = {key for (key,) in co.sql(_EVERY_KEY)}
        co.restore(self._backup.file, readable=readable)
        self.lost_keys |= before - {key for (key,) in co.sql(_EVERY_KEY)}
        self.closed = self._backup.closed
        for command in self.endorsements[self._backup.endorsements :]:
            co.vade(*command)
        for command in self.terminations[self._backup.terminations :]:
            self.approve(self.ask(command))
        known = {request_id for (request_id,) in co.sql("SELECT request_id FROM invoices")}
        self._unsent += [body for request_id, body in self._bodies.items() if request_id not in known]
        co.vade("resume", "all", *BECAUSE)

    def share_of_todays_mail_settled(self):
        settled = f"address LIKE '{self.today}.%' AND state NOT IN ('pending', 'sending')"
        return self.co.sql(f"SELECT count(*) FROM {_EVERY_DELIVERY} WHERE {settled}")[0][0] / _RECIPIENTS_A_DAY

    def hurry_outside_services(self, hurry):
        """They are slow otherwise, so that a fault finds calls in flight."""
        self.integrator.switch(latency_ms=0 if hurry else 250)
        self.relay.seconds_a_message = 0 if hurry else 0.4

    def owed(self):
        """How much work of each kind is still to be done."""
        ((policies, messages, issued, mailed),) = self.co.sql(
            f"""SELECT (SELECT count(*) FROM policies WHERE least(next_date, arrears_date) <= '{self.today}'),
                (SELECT count(*) FROM outbox WHERE published_at IS NULL),
                (SELECT count(*) FROM invoices WHERE state = 'accepted' AND next_try_at IS NULL),
                (SELECT count(*) FROM {_EVERY_DELIVERY} WHERE state NOT IN ('pending', 'sending'))"""
        )
        counts = {
            "policies": policies,
            "messages": messages,
            "invoices": len(self.requested) - issued,
            "deliveries": len(self.addressed) - mailed,
        }
        return {kind: count for kind, count in counts.items() if count > 0}

    def is_idle(self):
        return not self.owed()

    def closed_ledger(self):
        return self.co.vade("export", "journal", "--from", self.closed.replace(day=1), "--to", self.closed).out
