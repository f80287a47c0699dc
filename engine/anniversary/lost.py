"""Anniversaries that were announced and then lost in a restore, so that a rerun can keep their keys."""

import heapq
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing
from datetime import datetime
from functools import reduce
from itertools import chain, groupby
from operator import xor
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, inspect, select

from engine.anniversary.ledger.postings import prefix_of
from engine.anniversary.tables import lost_anniversaries
from engine.checksums import checksum
from engine.messaging import archived
from engine.messaging.outbox import MESSAGE_COLUMNS, Message, outbox
from engine.messaging.restores import tag_of
from engine.store import bulk
from engine.tabular.spool import Spool


class LostAnniversary(NamedTuple):
    policy_id: str
    key_prefix: str
    key_tag: str
    checksum: int


def checksum_of_all(messages: Iterable[Message]) -> int:
    """Returns a checksum of the messages that does not depend on their order."""
    return reduce(xor, (checksum(f"{each.key} {each.topic} {each.payload}") for each in messages))


def read_lost(connection: Connection, policy_ids: Collection[str]) -> dict[str, list[LostAnniversary]]:
    """Reads the anniversaries that were lost in a restore, by policy, for up to a batch of policies."""
    found = defaultdict(list)
    query = select(lost_anniversaries).where(bulk.among(connection, lost_anniversaries.c.policy_id, policy_ids))
    for row in connection.execute(query):
        found[row.policy_id].append(LostAnniversary._make(row))
    return found


def carry_over(replaced: Connection, restored: Connection, since: datetime) -> None:
    """Notes what the replaced database announced from `since` on, and what it had noted of earlier restores."""
    earlier = bulk.stream(replaced, select(lost_anniversaries)) if inspect(replaced).has_table("restores") else ()
    same = [column == bindparam(f"its_{column.name}") for column in lost_anniversaries.primary_key]
    for batch in bulk.batches(chain(map(LostAnniversary._make, earlier), _announced(replaced, since))):
        latest = {each.key_prefix: each for each in batch}.values()
        keys = [{"its_policy_id": each.policy_id, "its_key_prefix": each.key_prefix} for each in latest]
        restored.execute(lost_anniversaries.delete().where(*same), keys)
        bulk.insert(restored, lost_anniversaries, LostAnniversary._fields, list(latest))


def _announced(replaced: Connection, since: datetime) -> Iterator[LostAnniversary]:
    """Yields the anniversaries that the replaced database announced, each with a checksum of its messages.

    A reversal is summed in with the rest, so an anniversary that was reversed matches no rerun.
    """
    query = select(*outbox.c[MESSAGE_COLUMNS]).where(outbox.c.created_at >= since, outbox.c.policy_id.is_not(None))
    stored = map(Message._make, bulk.stream(replaced, query.order_by(outbox.c.key)))
    with closing(Spool[Message]()) as moved:
        for each in archived.made_since(replaced, since) if inspect(replaced).has_table("archive_files") else ():
            if each.policy_id is not None:
                moved.add(each.key, 0, each)
        messages = heapq.merge(stored, moved, key=lambda message: message.key)
        for prefix, group in groupby(messages, lambda message: prefix_of(message.key)):
            theirs = list(group)
            yield LostAnniversary(str(theirs[0].policy_id), prefix, tag_of(theirs[0].key), checksum_of_all(theirs))
