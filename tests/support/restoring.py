"""Losing work in a restore."""

from contextlib import contextmanager

from tests.support.company import BECAUSE


@contextmanager
def lost(co, *, readable=True):
    """What is done inside the block is lost in a restore, after which every job is resumed."""
    backup = co.back_up()
    yield
    co.restore(backup, readable=readable)
    co.vade("resume", "all", *BECAUSE)
