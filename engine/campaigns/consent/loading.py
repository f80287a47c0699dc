"""What an operator tells Vade of consent: a registry's file, addresses to bar, and bars to lift."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from itertools import groupby

from sqlalchemy import Connection, select

from engine import audit
from engine.campaigns.composing import addresses
from engine.campaigns.composing.lists import ListFile, left_out
from engine.campaigns.consent.bars import Word, add_words
from engine.campaigns.consent.statuses import CONSENT, STATUS_COLUMNS, WILLING, status_word
from engine.campaigns.context import MailContext
from engine.campaigns.tables import SuppressionReason, suppressions
from engine.clock.walltime import start_of
from engine.clock.zones import zone
from engine.errors import Refusal
from engine.store import bulk
from engine.store.clock import TOLERANCE, now
from engine.store.locks import enter_gate
from engine.tabular.cell_parser import advice_for
from engine.tabular.cells import Cell
from engine.tabular.spool import Spool
from engine.tabular.table import Layout, Table, text_of
from engine.text import printable, quoted

_CONSENT_LAYOUT = Layout(("email", "status", "date"), dates=("date",), keeps_times=True)
_SUPPRESSION_LAYOUT = Layout(("email", "status"))
_READERS_OWN = suppressions.c.bar == SuppressionReason.UNSUBSCRIBED.value


@dataclass(slots=True, kw_only=True)
class ConsentLoaded:
    dry_run: bool
    addresses: int = 0
    barred: int = 0
    """Those who were not unsubscribed, and whose latest word is now a refusal."""
    lifted: int = 0
    """Those who were unsubscribed, and whose latest word is now a consent."""
    overruled: int = 0
    """Those whose latest word in the file is a consent, and who stay barred: by a later refusal, or another bar."""
    bad_rows: list[str] = field(default_factory=list)


@dataclass(frozen=True, slots=True, kw_only=True)
class Suppressed:
    dry_run: bool
    new: int
    bad_rows: list[str]


@dataclass(frozen=True, slots=True, kw_only=True)
class Lifted:
    addresses: int
    still_unsubscribed: list[str]


def load_consents(context: MailContext, file: ListFile, actor: audit.Actor, *, dry_run: bool) -> ConsentLoaded:
    table, loaded = file.open(_CONSENT_LAYOUT), ConsentLoaded(dry_run=dry_run)
    table.require(_CONSENT_LAYOUT.columns)
    with closing(Spool[Word]()) as spool:
        for number, word in _words(context, table):
            spool.add(f"{word.address} {word.rank}", number, word)
        loaded.bad_rows = left_out(table, file)
        by_address = (list(words) for _, words in groupby(spool, lambda word: word.address))
        with _transaction(context, dry_run) as connection:
            for batch in bulk.batches(by_address):
                _add_histories(connection, batch, loaded)
            if not loaded.addresses:
                table.faults.refuse_if_any()
                raise Refusal("empty_file", f"{file.path} has a header and no rows.", path=file.path)
            if not dry_run:
                counts = {"addresses": loaded.addresses, "barred": loaded.barred, "lifted": loaded.lifted}
                audit.record(connection, actor, "campaign consent", file.path.name, **counts)
    return loaded


def suppress(
    context: MailContext, emails: Sequence[str], file: ListFile | None, actor: audit.Actor, *, dry_run: bool = False
) -> Suppressed:
    """Bars addresses on the operator's word, and counts those that had no such entry yet."""
    bar, count, bad_rows = SuppressionReason.OPERATOR.value, 0, []
    with closing(Spool[str]()) as spool:
        for address in map(addresses.given, emails):
            spool.add(address.lower(), 1, address.lower())
        if file:
            table = file.open(_SUPPRESSION_LAYOUT)
            for number, address in _to_suppress(table):
                spool.add(address, number, address)
            bad_rows = left_out(table, file)
        with _transaction(context, dry_run) as connection:
            instant = now(connection)
            for batch in bulk.batches(spool):
                same = bulk.among(connection, suppressions.c.address, batch), suppressions.c.bar == bar
                new = sorted(set(batch) - set(connection.scalars(select(suppressions.c.address).where(*same))))
                count += len(new)
                rows = [] if dry_run else [(address, bar, instant, actor.reason) for address in new]
                bulk.insert(connection, suppressions, ("address", "bar", "since", "detail"), rows)
            if not dry_run:
                subject = " ".join([*emails, *([file.path.name] if file else [])])
                audit.record(connection, actor, "campaign suppress", subject, new=count)
    return Suppressed(dry_run=dry_run, new=count, bad_rows=bad_rows)


def liftable(connection: Connection, emails: Sequence[str]) -> dict[str, list[str]]:
    """The bars that `unsuppress` would lift, by address. It refuses if an address has none that it may."""
    found = {}
    for address in (addresses.given(email).lower() for email in emails):
        rows = connection.execute(select(suppressions).where(suppressions.c.address == address)).all()
        if not rows:
            raise Refusal("not_suppressed", f"{address} is not suppressed.", email=address)
        own, rows = rows[0], [row for row in rows if row.bar != SuppressionReason.UNSUBSCRIBED]
        if not rows:
            raise Refusal(
                "reader_refused",
                f"{address} refused campaigns on {own.since:%Y-%m-%d} ({own.detail}). "
                "Only a later consent lifts that: load it with `vade campaign consent`.",
                email=address,
            )
        found[address] = [f"{row.bar} since {row.since:%Y-%m-%d}: {row.detail}" for row in rows]
    return found


def unsuppress(context: MailContext, emails: Sequence[str], actor: audit.Actor) -> Lifted:
    """Lifts the bounces and the operators' entries of these addresses."""
    with _transaction(context, dry_run=False) as connection:
        lifted = liftable(connection, emails)
        for address in lifted:
            connection.execute(suppressions.delete().where(suppressions.c.address == address, ~_READERS_OWN))
        audit.record(connection, actor, "campaign unsuppress", " ".join(lifted), lifted=lifted)
        refusing = select(suppressions.c.address).where(suppressions.c.address.in_(list(lifted)), _READERS_OWN)
        return Lifted(addresses=len(lifted), still_unsubscribed=sorted(connection.scalars(refusing)))


@contextmanager
def _transaction(context: MailContext, dry_run: bool) -> Iterator[Connection]:
    with context.db.reading() if dry_run else context.db.writing(dated=False) as connection:
        if not dry_run:
            enter_gate(connection, "suppress", alone=True)
        yield connection


def _add_histories(connection: Connection, batch: list[list[Word]], loaded: ConsentLoaded) -> None:
    willing = [words[0].address for words in batch if max(words, key=lambda word: word.rank).granted]
    bars = select(suppressions.c.address, suppressions.c.bar).where(
        bulk.among(connection, suppressions.c.address, willing)
    )
    before = connection.execute(bars).all()
    # One day's refusal may be given with its time and without.
    words = {word[:3]: word for history in batch for word in history}
    moved = add_words(connection, list(words.values()), dry_run=loaded.dry_run)
    gone = {(address, SuppressionReason.UNSUBSCRIBED.value) for address in moved.lifted}
    loaded.addresses += len(batch)
    loaded.barred += len(moved.barred)
    loaded.lifted += len(moved.lifted)
    loaded.overruled += len({row.address for row in before if tuple(row) not in gone})


def _words(context: MailContext, table: Table) -> Iterator[tuple[int, Word]]:
    """A refusal whose date is at fault counts from today, so that skipping bad rows frees nobody."""
    place, instant, source = context.config.business.zone, context.db.now(), printable(table.name)
    today = start_of(instant.astimezone(zone(place)).date(), place)
    for number, row in table.parsed({"email": _address, "status": _granted, "date": lambda cell: cell}):
        try:
            said_at, has_time = _when(table, place, instant, row["date"])
        except ValueError as error:
            cause = str(error) if row["status"] else f"{error}; if it is skipped, the refusal counts from today"
            table.faults.add(number, cause, "date", row["date"], advice=advice_for(error))
            if row["status"]:
                continue
            said_at, has_time = today, False
        yield number, Word(row["email"], said_at, row["status"], has_time, source)


def _address(cell: Cell) -> str:
    return addresses.checked(text_of(cell)).lower()


def _granted(cell: Cell) -> bool:
    if (word := status_word(cell)) not in CONSENT:
        raise ValueError("it is none of ONAY, RET, granted and withdrawn")
    return CONSENT[word]


def _when(table: Table, place: str, instant: datetime, cell: Cell) -> tuple[datetime, bool]:
    """The instant of a word, and whether the file gives its time of day. With no offset, that is the business's."""
    moment: date = table.cell_parser.moment(cell)
    if isinstance(moment, datetime):
        said_at = moment.replace(tzinfo=moment.tzinfo or zone(place)).astimezone(UTC)
    else:
        said_at = start_of(moment, place)
    if said_at > instant + TOLERANCE:  # such a consent would outrank every refusal until then
        raise ValueError("it is in the future")
    # A spreadsheet shows a plain date as midnight.
    return said_at, isinstance(moment, datetime) and said_at != start_of(moment.date(), place)


def _to_suppress(table: Table) -> Iterator[tuple[int, str]]:
    """Yields a file's addresses, and refuses a file that also says who has agreed."""
    filled, about_consent = Counter[str](), Counter[str]()
    for number, cells in table.records():
        for column, word in ((column, status_word(cell)) for column, cell in cells.items() if cell != ""):
            if column in STATUS_COLUMNS and (word in WILLING or word in CONSENT):
                raise _holds_consents(table, column)
            filled[column] += 1
            about_consent[column] += word in CONSENT
        try:
            yield number, _address(cells["email"])
        except ValueError as error:
            table.faults.add(number, str(error), "email", cells["email"])
            table.faults.refuse_if_full()
    # Onay is also a name, so a column by any other heading must be mostly such words.
    if found := [column for column, count in about_consent.items() if 2 * count > filled[column]]:
        raise _holds_consents(table, found[0])


def _holds_consents(table: Table, column: str) -> Refusal:
    return Refusal(
        "consent_file",
        f"The column {quoted(column)} of {table.name} says who has agreed and who has not, and this would bar them "
        "all. Load it with `vade campaign consent`, or take out that column and those who agreed.",
        column=column,
    )
