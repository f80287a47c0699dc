"""The fields that several campaign commands have, and how those are looked up, judged and reported."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from engine.parameters import About
from engine.text import counted

if TYPE_CHECKING:
    from engine.campaigns.context import MailContext
    from engine.job import BaseInstallation

Name = Annotated[str, About(positional=True)]
SkipBad = Annotated[bool, About("Leave out bad rows, and list them.")]


def context_of(installation: BaseInstallation) -> MailContext:
    from engine.campaigns.job import CampaignJob

    return installation.job(CampaignJob).context


def is_letters(name: str) -> bool:
    from engine.campaigns.tables import LETTERS

    return name == LETTERS


def if_over(stage: str) -> str | None:
    return f"it is {stage}" if stage in ("finished", "cancelled") else None


def with_bad_rows(said: str, bad_rows: Sequence[str]) -> str:
    return "\n  ".join([f"{said}\nLeft out {counted(len(bad_rows), 'bad row')}:", *bad_rows]) if bad_rows else said
