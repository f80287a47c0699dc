"""The form that says which of a file's columns is which of ours."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from engine.anniversary.commands.loads import ImportPolicies
from engine.anniversary.policies import columns
from engine.tabular.table import column_name
from screens.actions import Answers, Field, Form
from screens.literal import MUTED, plain

_NEEDED = (*columns.REQUIRED, "sum_assured")
_SAME_FOR_ALL = "="


def mapping_form(command: ImportPolicies, headings: Sequence[str], take: Callable[[ImportPolicies], object]) -> Form:
    ours = [*_NEEDED, *(column for column in columns.LAYOUT.columns if column not in _NEEDED)]
    known = {column_name(each): each for each in headings} | dict(command.map)
    known |= {column: _SAME_FOR_ALL + value for column, value in command.set.items()}

    def unused(answers: Answers) -> list[str]:
        return [each for each in headings if each not in {answers[column] for column in ours}]

    def mapped(answers: Answers) -> ImportPolicies:
        given = {column: answers[column] for column in ours if answers[column]}
        fixed = {column: text[1:] for column, text in given.items() if text.startswith(_SAME_FOR_ALL)}
        theirs = {column: text for column, text in given.items() if column not in fixed and column_name(text) != column}
        return replace(command, map=theirs, set=fixed | {k: v for k, v in command.set.items() if k not in ours})

    def explain(answers: Answers) -> list[object]:
        how = f"Give each its column in the file, or {_SAME_FOR_ALL}VALUE for every row."
        return [how, plain(f"Not yet used: {', '.join(unused(answers)) or 'none'}", MUTED)]

    boxes = [
        Field(column, column[:16], known.get(column, ""), "", column in columns.REQUIRED, options=unused)
        for column in ours
    ]
    title = f"The columns of {command.source.name}"
    return Form(
        title,
        "Try it",
        None,
        lambda *_: "",
        explain,
        boxes,
        writes=False,
        then=lambda answers: take(mapped(answers)),
        is_list=True,
    )
