"""Looking into the book of policies."""

from datetime import date
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from console.commands import options
from console.commands.options import AsJson, reading
from console.output import facts, finish, say, table

if TYPE_CHECKING:
    from engine.anniversary.history.revisions import RevisionComparison
    from engine.anniversary.policies.lookup import PolicyHistory

app = options.group("Load, change and look up policies.")

PolicyId = Annotated[str, typer.Argument(metavar="ID")]
StageName = Literal["owed", "awaiting_payments", "notice_unserved", "notice_served", "past_grace", "grace"]


@app.command()
def show(context: typer.Context, policy_id: PolicyId, as_json: AsJson = False) -> None:
    """A policy, its timeline step by step, and why its next anniversary falls when it does."""
    from engine.anniversary.policies.lookup import policy_history

    with reading(context) as installation:
        finish(policy_history(installation.book, policy_id), as_json, _describe_history)


@app.command()
def compare(
    context: typer.Context,
    policy_id: PolicyId,
    day: Annotated[date, options.date_option("--date", "The event's effective date.")],
    old: Annotated[int | None, typer.Argument(metavar="[OLD]", help="By default, the revision before NEW.")] = None,
    new: Annotated[int | None, typer.Argument(metavar="[NEW]", help="By default, the latest.")] = None,
    as_json: AsJson = False,
) -> None:
    """How two revisions of an event differ: their inputs, rules, sums and postings."""
    from engine.anniversary.history.revisions import compare_on

    with reading(context) as installation:
        finish(compare_on(installation.book, policy_id, day, old, new), as_json, _describe_comparison)


@app.command()
def arrears(
    context: typer.Context,
    stage: Annotated[StageName | None, typer.Option(help="Just those at this stage.")] = None,
    as_json: AsJson = False,
) -> None:
    """Who is behind, at which stage, and what happens next and when."""
    from engine.anniversary.policies.arrears_list import Stage, count_by_stage, list_arrears

    with reading(context) as installation:
        found = list_arrears(installation.book, Stage(stage) if stage else None)

    def describe(_: object) -> None:
        headings = "policy_id", "product", "paid_to", "stage", "notice_on", "served_on", "next", "next_on"
        table(headings, ([getattr(each, name) for name in headings] for each in found))
        say(", ".join(f"{count:,} {name}" for name, count in count_by_stage(found).items()) or "Nobody is behind.")

    finish(found, as_json, describe)


@app.command()
def contradictions(context: typer.Context, as_json: AsJson = False) -> None:
    """What the inputs have said against the book, each with its remedy."""
    from engine.anniversary.policies.attention import list_contradictions

    with reading(context) as installation:
        found = list_contradictions(installation.book)

    def describe(_: object) -> None:
        for each in found:
            say(f"{each.policy_id} {each.problem}{'; its events are held' if each.held else ''}", f"  -> {each.remedy}")
        say(*(() if found else ["Nothing contradicts the book."]))

    finish(found, as_json, describe, attention=bool(found))


def _describe_history(history: "PolicyHistory") -> None:
    from engine.anniversary.history.packing import IDENTITY, INPUTS
    from engine.anniversary.policies.lookup import TimelineNote, in_words

    policy, following = history.policy, history.next_anniversary
    unlisted = "extra", "premium_months", "given_months", "increases", "earlier_premiums"
    increases = (
        ("of which added", f"{each.amount:.2f}, valued from year {each.from_year}") for each in policy.increases
    )
    own = ((name, getattr(policy, name)) for name in (*IDENTITY, *INPUTS) if name not in unlisted)
    facts([*own, *increases, *policy.extra.items(), ("state", in_words(history.state)), ("cut_over", history.cut_over)])
    for each in history.timeline:
        if isinstance(each, TimelineNote):
            say("", f"{each.effective_date}  {each.kind}: {in_words(each.detail)}")
            continue
        say("", f"{each.effective_date}  {each.title}: {each.state} {each.note}".rstrip())
        for step in each.steps:
            first, *rest = step.lines
            say(f"  {step.mark:<13} {step.name} {first}".rstrip(), *(f"{'':<18}{line}" for line in rest))
        say(*(f"  {'read':<13} {read.key}: {read.value:f}" for read in each.values_read))
    if following:
        say("", f"Next: anniversary {following.number} on {following.effective_date}, by {following.rule}.")
    if history.arrears:
        say(f"In arrears: {history.arrears.outlook}.")
    for found in history.contradictions:
        say(f"It {found.problem}.", f"  -> {found.remedy}")


def _describe_comparison(found: "RevisionComparison") -> None:
    old, new = f"r{found.old_revision}", f"r{found.new_revision}"
    say(f"{found.policy_id}, {found.title}")
    table(("input", old, new), found.inputs, "  ")
    say(*(f"  rules: {line}" for line in found.rules))
    for each in found.steps:
        say(f"  {each.step}", *(f"    {old}  {line}" for line in each.old if line not in each.new))
        say(*(f"    {new}  {line}" for line in each.new if line not in each.old))
    table(("account", old, new), found.journal, "  ")
    say(*(() if found.steps or found.journal else ["They come to the same figures."]))
