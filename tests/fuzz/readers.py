"""Each reader, with good inputs to spoil. What a reader accepts is also put to use."""

import csv
import io
import json
import signal
import traceback
from collections import Counter
from contextlib import closing
from datetime import date, datetime
from random import Random

import openpyxl

from engine.anniversary.commands.loads import ImportPolicies, LoadPayments, LoadReceipts
from engine.anniversary.commands.tables import LoadTable
from engine.anniversary.plans.life_table import MortalityFile
from engine.anniversary.rules.mortality.reading import read_mortality
from engine.audit import Actor
from engine.campaigns.commands.consent import LoadConsent, ReadFeedback
from engine.campaigns.commands.planning import CreateCampaign
from engine.campaigns.feedback.reports import read_report
from engine.config.invoicing import Kind
from engine.errors import Refusal
from engine.invoicing.incoming import intake
from engine.progress import RunControl
from engine.store.footprint import Footprint
from tests.anniversary import test_mortality as mortality
from tests.campaigns import test_reports as reports
from tests.fuzz import mutations
from tests.support import campaigns, invoices, life
from tests.support.company import CUT_OVER, DAY, Company, policy, product

READERS = "files", "requests", "own_documents", "mail_reports"
_HANG_SECONDS = 10
_ON = date.fromisoformat(DAY)


class Hang(BaseException):
    pass


class Trial:
    def __init__(self, co, installation, seed):
        self._co, self._installation, self._chance = co, installation, Random(seed)

    def files(self):
        books = [
            policy("N", bonus=300, cost_basis=9000, status="in_force", email="a@b.org", premium_frequency="monthly"),
            policy("A"),
        ]
        tables = [
            (lambda file: ImportPolicies(file=file, as_of=_ON), books),
            (lambda file: ImportPolicies(file=file, as_of=_ON, skip_bad=True), books),
            (lambda file: ImportPolicies(file=file, as_of=_ON), [life.member(key, product="pension") for key in "MO"]),
            (lambda file: LoadPayments(file=file, through=_ON), [{"policy_id": "A", "paid_to": "2027-03-12"}]),
            (
                lambda file: LoadReceipts(file=file, through=_ON),
                [{"receipt_id": "R", "policy_id": "M", "received_on": DAY, "amount": 10.5, "kind": "premium"}],
            ),
            (lambda file: LoadTable(name="prices", file=file), [{"date": DAY, "name": "AAA", "value": 2.5}]),
            (
                lambda file: LoadConsent(file=file),
                [{"email": "a@example.org", "status": "RET", "date": f"{DAY} 10:00"}],
            ),
            (
                lambda file: CreateCampaign(
                    name="c",
                    subject="{{ name }}",
                    body=self._co.folder / "body.txt",
                    recipients=file,
                    at="2025-04-01 09:00",
                    recipient_local=True,
                    zone="UTC",
                ),
                [{"email": "a@örnek.org", "name": "Gül", "zone": "Europe/Istanbul"}],
            ),
        ]
        rates = {
            "t.xml": mortality.xtbml(mortality.select(), mortality.part(mortality.ULTIMATE)),
            "t.csv": mortality.download(),
            "u.csv": "age,qx\n40,0.1\n41,0.5\n42,1\n",
        }
        if self._chance.random() < 0.3:
            name = self._chance.choice(list(rates))
            data = mutations.of_bytes(rates[name].encode(), self._chance)
            return data, lambda: read_mortality(MortalityFile(file=self._co.write(name, data).name), self._co.folder)
        command, rows = self._chance.choice(tables)
        if self._chance.random() < 0.3:
            name, data = "in.xlsx", mutations.of_workbook(_workbook(rows), self._chance)
        else:
            name, data = "in.csv", mutations.of_bytes(_csv(rows, self._chance.choice(",;\t")), self._chance)
        return data, lambda: self._rehearse(command(self._co.write(name, data)))

    def requests(self):
        data = mutations.of_json(invoices.request("r", **self._chance.choice(_SALES)).encode(), self._chance)
        return data, lambda: self._receive(data)

    def own_documents(self):
        request = json.loads(invoices.own("r", kind=self._chance.choice(list(Kind)), **self._chance.choice(_SALES)))
        xml = mutations.of_bytes(request["ubl"].encode(), self._chance).decode(errors="surrogateescape")
        return (data := json.dumps(request | {"ubl": xml}).encode()), lambda: self._receive(data)

    def mail_reports(self):
        data = mutations.of_bytes(self._chance.choice(_MAILS).encode(), self._chance)
        feedback = ReadFeedback(paths=(self._co.write("in.eml", data),))
        return data, lambda: (read_report(data), self._rehearse(feedback))  # the command passes over a crash

    def _rehearse(self, command):
        with self._installation.db.as_one(Footprint(is_rehearsal=True)):
            command.summary(command.apply(self._installation, Actor("fuzz"), RunControl())).encode()

    def _receive(self, body):
        """From the queue, where nothing may be raised at all. One that is queued must then render."""
        with self._installation.db.as_one(Footprint(is_rehearsal=True)) as connection:
            try:
                intake.receive(self._installation.invoicing, [body])
                if stored := connection.exec_driver_sql("SELECT request FROM invoices").scalar():
                    return invoices.rendered(stored)
            except Refusal as refusal:
                raise AssertionError("it would block the queue") from refusal
        raise Refusal("parked", "")


def fuzz(folder, reader, seed, goes_on):
    """Returns how many inputs were accepted and refused, and one input for each place that crashed or hung."""

    def hang(*_):
        raise Hang

    outcomes, crashes, before = Counter(), {}, signal.signal(signal.SIGVTALRM, hang)
    with closing(Company(folder)) as co:
        sections = {
            "invoicing": invoices.settings(invoices.SETTINGS.url),
            "mail": {"host": "127.0.0.1", "tls": "none", "from": "a@example.com"},
        }
        co.configure(products={"plan": product(), "pension": life.pension()}, **sections)
        co.load(policy("A"), life.member("M", product="pension"), as_of=CUT_OVER)
        co.write("body.txt", "{{ name }}")
        with co.installation() as installation:
            make = getattr(Trial(co, installation, seed), reader)
            while goes_on(outcomes.total()):
                data, read = make()
                signal.setitimer(signal.ITIMER_VIRTUAL, _HANG_SECONDS)  # of this process's own work
                try:
                    read()
                    outcomes["accepted"] += 1
                except Refusal:
                    outcomes["refused"] += 1
                except (Exception, Hang) as error:  # noqa: BLE001
                    outcomes["crashed"] += 1
                    place = traceback.extract_tb(error.__traceback__)[-1]
                    crashes.setdefault((type(error), place.filename, place.lineno), (data, traceback.format_exc()))
                finally:
                    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    signal.signal(signal.SIGVTALRM, before)
    return outcomes, list(crashes.values())


def _csv(rows, separator):
    writer = csv.DictWriter(text := io.StringIO(), list(rows[0]), delimiter=separator)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode()


def _workbook(rows):
    workbook = openpyxl.Workbook()
    for row in (rows[0].keys(), *({name: row.get(name) for name in rows[0]}.values() for row in rows)):
        workbook.active.append([datetime.fromisoformat(cell) if str(cell).startswith("202") else cell for cell in row])
    workbook.save(data := io.BytesIO())
    return data.getvalue()


_SALES = [
    {
        "note": "a note",
        "delivered_on": DAY,
        "payment": {"iban": invoices.IBAN, "due_on": "2025-04-01"},
        "scenario": "commercial",
    },
    {
        "buyer": invoices.PERSON | {"email": "a@example.org"},
        "prices_include_vat": True,
        "discount": "5",
        "issue_date": "2025-03-19",
    },
    {
        "currency": "EUR",
        "exchange_rate": "35.5",
        "lines": [invoices.line(discount="1"), invoices.line(withholding={"code": "602", "percent": 90})],
    },
]
_MAILS = [
    campaigns.report("a@example.org", "failed", "5.1.1", "<m1.x@example.com>"),
    reports.standard("Action: failed\nStatus: 5.2.2\nDiagnostic-Code: smtp; 552 5.2.2 mailbox full"),
    reports.notice("<a@example.org>:\nSorry, no mailbox here. (#5.1.1)"),
    "From: a@example.org\nSubject: =?utf-8?q?unsubscribe_u1.0123456789abcdef01234567?=\n"
    "Date: Wed, 12 Mar 2025 10:00:00 +0300\n"
    "Content-Type: text/html; charset=iso-8859-9\nContent-Transfer-Encoding: base64\n\nPHA+U3RvcDwvcD4=\n",
    "From MAILER-DAEMON Wed Mar 12 10:00:00 2025\nFrom: abuse@example.net\n"
    "Content-Type: multipart/report; report-type=feedback-report; boundary=b\n\n"
    "--b\nContent-Type: message/feedback-report\n\n"
    "Feedback-Type: abuse\nOriginal-Rcpt-To: a@example.org\n\n"
    f"--b\nContent-Type: message/rfc822\n\n{reports.RETURNED}--b--\n",
    "From: no-reply@sns.amazonaws.com\nSubject: AWS Notification Message\n\n"
    + json.dumps(
        {
            "notificationType": "Bounce",
            "bounce": {
                "bounceType": "Permanent",
                "bouncedRecipients": [
                    {"emailAddress": "a@example.org", "status": "5.1.1", "diagnosticCode": "smtp; 550 unknown"}
                ],
            },
            "mail": {"commonHeaders": {"messageId": "<m1.x@example.com>"}},
        },
        indent=1,
    ),
]
