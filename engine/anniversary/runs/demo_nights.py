"""For the demo alone: gives the runs that seed it the times that they would have had, one night after another."""

from datetime import date, datetime, timedelta

from sqlalchemy import select

from engine.anniversary.book import Book
from engine.anniversary.owed import job_name
from engine.audit import ENGINE_PREFIX
from engine.calendars.business_days import DAY
from engine.clock.zones import zone
from engine.logbook.runs import of_kinds, run_history
from engine.progress import WorkKind
from engine.scheduler.occurrences import occurrences

_TO_START = timedelta(seconds=1)


def spread_over_nights(book: Book, today: date, missed: date) -> None:
    place = book.config.jurisdictions["TR"].zone

    def firing(due_at: datetime) -> dict[str, object]:
        wall = due_at.astimezone(zone(place)).replace(tzinfo=None).isoformat(" ")
        return {"job": job_name("TR"), "zone": place, "wall": wall, "fold": 0, "due_at": due_at, "noticed_at": due_at}

    with book.db.writing() as connection:
        nightly = of_kinds([WorkKind.RUN]), run_history.c.subject.is_(None), run_history.c.effective_date < today
        for run in connection.execute(select(run_history).where(*nightly)).all():
            started = run.due_at + _TO_START
            times = {"started_at": started, "finished_at": started + (run.updated_at - run.started_at)}
            by_engine = {"by_engine": True, "actor": f"{ENGINE_PREFIX}demo)", "reason": None}
            its_row = run_history.update().where(run_history.c.id == run.id)
            connection.execute(its_row.values(updated_at=times["finished_at"], **times, **by_engine))
            connection.execute(occurrences.insert().values(**firing(run.due_at), **times))
            if run.effective_date == missed - DAY:
                connection.execute(occurrences.insert().values(firing(run.due_at + DAY)))
