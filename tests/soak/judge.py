"""The verdict, from what the integrator, the relay and the queue received, and from a run that met no fault."""

from collections import Counter, defaultdict
from datetime import timedelta

from lxml import etree

from engine.invoicing.numbers import Number
from tests.soak.world import EVENTS, FIRST_DAY, install, receive, serve_notices
from tests.support import amqp, life
from tests.support.company import BECAUSE


def judge(world, calm):
    """Returns the figures. `calm` is an empty company. What is wrong goes into `world.complaints`."""
    install(calm, world.book, 0)
    calm.travel(f"{world.today}T09:00:00Z")
    life.nobody_paid(calm, world.today)
    receive(calm, world.today - timedelta(days=1), world.receipts)
    life.load_values(calm, "prices", *world.prices)
    for command in (*world.endorsements, *world.terminations):
        calm.vade(*command)
    calm.vade("run", "--date", FIRST_DAY, "--to", world.today)
    serve_notices(calm)
    calm.vade("run", "--date", FIRST_DAY, "--to", world.today)
    for gap in (gap for each in world.co.json("invoice", "audit", status=None)["series"] for gap in each["gaps"]):
        first, last = Number.parse(gap[:16]), Number.parse(gap[-16:])  # refused, unless a restore lost it
        for sequence in range(first.sequence, last.sequence + 1):
            world.co.vade("invoice", "void", first._replace(sequence=sequence), *BECAUSE, status=None)
    _same(world, "vade verify's status", [0], [world.co.vade("verify", status=None).status])
    return _ledger(world, calm) | _queue(world, calm) | _approvals(world) | _invoices(world) | _mail(world)


def _same(world, what, expected, found):
    expected, found = Counter(expected), Counter(found)
    for kind, odd in {"missing": expected - found, "too many": found - expected}.items():
        if odd:
            world.complaints.append(f"{what}: {odd.total()} {kind}, such as {next(iter(odd))}")


def _untagged(key):
    return key.partition("~")[0]


def _ledger(world, calm):
    def lines(co):  # a close moves the posting date, and nothing else
        return [(_untagged(row["key"]), row["account"], row["debit"], row["credit"]) for row in co.export("journal")]

    found = lines(world.co)
    _same(world, "journal lines", lines(calm), found)
    _same(world, "policies", map(str, calm.export("policies")), map(str, world.co.export("policies")))
    _same(world, "receipts", map(str, calm.export("receipts")), map(str, world.co.export("receipts")))
    kinds = Counter(row["kind"] for row in world.co.export("events"))
    figures = {"journal lines": len(found), "notices": kinds["notice"], "receipts": len(world.receipts)}
    return figures | {"endorsements taken": len(world.endorsements)}


def _approvals(world):
    entries = [row for row in world.co.export("audit") if row["action"] == "policy terminate"]
    _same(world, "approved terminations", (each[2] for each in world.terminations), (row["subject"] for row in entries))
    world.complaints += [f"{row['subject']} ended with no approver" for row in entries if not row["approver"]]
    return {"approved terminations": len(entries)}


def _queue(world, calm):
    """The outbox may repeat a message, under the same key and with the same body."""
    received = [(each.message_id, body) for each, body in amqp.take_all(world.rabbitmq.url, EVENTS)]
    keys = [key for key, _ in set(received)]
    standing = [row["key"] for row in world.co.export("outbox")]
    _same(world, "messages", {*standing, *world.lost_keys.intersection(keys)}, keys)
    ours = (_untagged(key) for key in standing if key.startswith("P"))
    _same(world, "anniversary messages", (row["key"] for row in calm.export("outbox")), ours)
    ((archived,),) = world.co.sql("SELECT count(*) FROM archived_keys")
    return {
        "messages": len(keys),
        "of which archived": archived,
        "messages repeated under their key": len(received) - len(keys),
    }


def _invoices(world):
    documents = {each.number: etree.fromstring(each.xml) for each in world.integrator.stored.values()}
    notes = (
        note.text for each in world.integrator.stored.values() for note in etree.fromstring(each.xml).iter("{*}Note")
    )
    _same(
        world, "invoices", (f"order {each}." for each in world.requested), (n for n in notes if n.startswith("order"))
    )
    series = defaultdict(list)
    void = world.co.sql("SELECT series || year, first FROM invoice_handovers WHERE kind = 'void'")
    for number in sorted(documents):
        series[number[:7]].append(number)
    for name, numbers in series.items():
        used = numbers + [f"{name}{n:09}" for of, n in void if of == name]
        _same(world, "numbers", (f"{name}{n:09}" for n in range(1, len(used) + 1)), used)
        times = [(documents[n].findtext("{*}IssueDate"), documents[n].findtext("{*}IssueTime")) for n in numbers]
        world.complaints += [f"{name} is not dated in the order of its numbers"] * (times != sorted(times))
    _same(world, "documents offered", list(documents), (number for number, _ in set(world.integrator.offered)))
    _same(world, "numbers on record", list(documents), (row["number"] for row in world.co.export("invoices")))
    dates = {document.findtext("{*}IssueDate") for document in documents.values()}
    world.complaints += [f"an invoice is dated {day}" for day in dates if not str(FIRST_DAY) <= day <= str(world.today)]
    return {
        "invoices": len(documents),
        "numbers lost in a restore, and voided": len(void),
        "calls to send them": len(world.integrator.offered),
    }


def _mail(world):
    """A message whose fate is unknown may have gone or not, and waits for an operator."""
    received, states = world.relay.count(), {row["email"]: row["state"] for row in world.co.export("deliveries")}
    unknown = {address for address, state in states.items() if state == "unknown"}
    _same(world, "recipients on record", world.addressed, list(states))
    _same(world, "mail", set(world.addressed) - (unknown - set(received)), received)
    return {"mails": received.total(), "mails unknown": len(unknown), "of which not sent": len(unknown - set(received))}
