"""The engine's campaign work."""

from datetime import datetime

from sqlalchemy import Connection

from engine.campaigns import claims, feedback, letters, mailings, timetable
from engine.campaigns.post import Post
from engine.campaigns.sending import Senders
from engine.scheduler.alarm import Job, Shift
from engine.scheduler.brake import Work
from engine.scheduler.crew import Crew
from engine.scheduler.occurrences import Timetable
from engine.store.locks import holding


def campaign_jobs(post: Post) -> list[Job]:
    return [_Sending(post), _ZoneRules(post), *([_Feedback(post)] if post.settings.feedback_maildir else [])]


class _Sending(Job):
    name, work = "campaigns", Work.CAMPAIGNS

    def __init__(self, post: Post) -> None:
        self._post, self._senders = post, Senders(post)
        self._crew = Crew(self.name, post.settings.connections, self._senders.send_all)

    def timetables(self, connection: Connection, now: datetime) -> list[Timetable]:
        return timetable.timetables(connection, now)

    def perform(self, shift: Shift) -> None:
        post = self._post
        # Round and round, so that a long list being made ready keeps no other campaign waiting.
        while True:
            opened = mailings.open_due(post)
            more = mailings.list_some(post) | (post.settings.send_letters and letters.take_some(post))
            if more:
                self._senders.look_again()
            self._crew.call(shift)
            if opened:
                post.db.bell.ring()
            if not (more and shift.goes_on()):
                break
        claims.give_up_orphans(post)
        mailings.finish_or_hold(post)

    def close(self) -> None:
        self._crew.close()


class _ZoneRules(Job):
    """It has no brake: a paused campaign's instant must be right too."""

    name, every_seconds = "zone rules", 10

    def __init__(self, post: Post) -> None:
        self._post = post

    def perform(self, shift: Shift) -> None:
        timetable.follow_zone_rules(self._post)


class _Feedback(Job):
    """It has no brake either: an unsubscribe must count whatever is paused."""

    name, every_seconds = "mail feedback", 3

    def __init__(self, post: Post) -> None:
        self._post = post

    def perform(self, shift: Shift) -> None:
        with holding(self._post.db.locks, self.name, take_over=True) as lock:
            if lock:
                feedback.read_maildir(self._post, lambda: lock.is_held() and shift.goes_on())
