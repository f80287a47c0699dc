"""The company under trial, the servers around it, and a record of all that it was asked to do."""

import random
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple

from tests.support import amqp, campaigns, invoices
from tests.support.company import BECAUSE, CUT_OVER, DAY, policy, product

EVENTS, REQUESTS = "soak.events", "soak.invoices"
FIRST_DAY = date.fromisoformat(DAY)

_INVOICES_A_DAY, _RECIPIENTS_A_DAY = 24, 60
# It makes a day last long enough for a fault to land in it.
_SLOW_STEP = "import time\ndef dawdle(work):\n    time.sleep({seconds})\n"
_STEPS = ["lapse", "valuation", "slow:dawdle", "bonus", "tax", "regulatory", "journal", "letter"]


def make_book(days, seed):
    """Annual policies, of which some mature and some lapse, and monthly ones that come round again."""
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
                ],
                (85, 5, 3, 7),
            )[0]
            book.append(policy(f"P{len(book):06}", **terms))
    return book


def install(co, book, step_seconds, **sections):
    co.write("slow.py", _SLOW_STEP.format(seconds=step_seconds))
    products = {
        "plan": product(steps=_STEPS),
        "monthly": product("savings", cycle="monthly", mortality=None, bonus_rate=0.08, steps=_STEPS),
    }
    co.configure(products=products, anniversary={"catch_up_days": 365}, **sections)
    co.travel(f"{CUT_OVER}T09:00:00Z")
    co.load(*book)


class _Backup(NamedTuple):
    file: Path
    closed: date | None
    endorsements: int


class World:
    def __init__(self, co, postgresql, rabbitmq, integrator, relay, days, seed):
        self.co, self.postgresql, self.rabbitmq = co, postgresql, rabbitmq
        self.integrator, self.relay = integrator, relay
        self.book, self.today = make_book(days, seed), FIRST_DAY - timedelta(days=1)
        self.requested, self.addressed, self.endorsements = [], [], []
        self.closed, self.complaints = None, []
        self.lost_keys = set()
        """Those of messages that were made, and then lost in a restore."""
        self._chance, self._unsent, self._bodies, self._backup = random.Random(seed), [], {}, None
        install(
            co,
            self.book,
            0.002,
            broker={"url": rabbitmq.url, "events_queue": EVENTS, "invoice_queue": REQUESTS},
            invoicing=invoices.settings(integrator.url, timeout_seconds=5),
            mail=campaigns.mail(relay, late_after_minutes=525_600),
        )

    def next_day(self):
        """The leap also ends every claim that is in flight, as a long freeze would."""
        self.today += timedelta(days=1)
        people = [f"{self.today}.{n}@example.org" for n in range(_RECIPIENTS_A_DAY)]
        when = "--zone", "UTC", "--at", f"{self.today} 09:00"
        self.co.vade(*campaigns.creation(self.co, people, name=f"news-{self.today}"), *when)
        self.addressed += people
        self.co.travel(f"{self.today}T09:00:00Z")
        self.co.pay(self.today)
        if self._backup:
            self._backup.file.unlink()
        self._backup = _Backup(self.co.back_up(), self.closed, len(self.endorsements))
        for request_id in (f"{self.today}.{n}" for n in range(_INVOICES_A_DAY)):
            buyer = self._chance.choice((invoices.FIRM, invoices.PERSON))
            body = invoices.request(request_id, buyer=buyer, note=f"order {request_id}.")
            self._unsent += [body] * self._chance.choice((1, 1, 2))
            self.requested.append(request_id)
            self._bodies[request_id] = body

    def post_requests(self):
        """Call it while the broker is up."""
        if self._unsent:
            amqp.put(self.rabbitmq.url, REQUESTS, self._unsent)
            self._unsent = []

    def restore(self, *, readable):
        """Then the operator does again what was lost, and the producer sends again what the database lacks."""
        co = self.co
        before = {key for (key,) in co.sql("SELECT key FROM outbox")}
        co.restore(self._backup.file, readable=readable)
        self.lost_keys |= before - {key for (key,) in co.sql("SELECT key FROM outbox")}
        self.closed = self._backup.closed
        for command in self.endorsements[self._backup.endorsements :]:
            co.vade(*command)
        known = {request_id for (request_id,) in co.sql("SELECT request_id FROM invoices")}
        self._unsent += [body for request_id, body in self._bodies.items() if request_id not in known]
        co.vade("resume", "all", *BECAUSE)

    def share_of_todays_mail_settled(self):
        settled = f"email LIKE '{self.today}.%' AND state NOT IN ('pending', 'sending')"
        return self.co.sql(f"SELECT count(*) FROM deliveries WHERE {settled}")[0][0] / _RECIPIENTS_A_DAY

    def hurry_outside_services(self, hurry):
        """They are slow otherwise, so that a fault finds calls in flight."""
        self.integrator.switch(latency_ms=0 if hurry else 250)
        self.relay.seconds_a_message = 0 if hurry else 0.15

    def is_idle(self):
        return self.co.sql(
            f"""SELECT NOT EXISTS (SELECT FROM policies WHERE least(next_date, arrears_date) <= '{self.today}')
                AND NOT EXISTS (SELECT FROM outbox WHERE published_at IS NULL)
                AND (SELECT count(*) FROM invoices WHERE state = 'accepted' AND next_try_at IS NULL)
                    >= {len(self.requested)}
                AND (SELECT count(*) FROM deliveries WHERE state NOT IN ('pending', 'sending'))
                    >= {len(self.addressed)}"""
        )[0][0]

    def closed_ledger(self):
        return self.co.vade("export", "journal", "--from", self.closed.replace(day=1), "--to", self.closed).out
