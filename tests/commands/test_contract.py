"""What holds for every command, whichever front end it comes through."""

import ast
import json
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

import engine
from console.commands import actions
from engine.anniversary.commands import loads, runs
from engine.audit import Actor
from engine.commands import COMMANDS
from engine.config_file import load_config
from engine.errors import Refusal
from engine.execution import execute
from engine.parameters import BLANK, parameters_of
from engine.service import open_for_reading
from screens.actions import Answers
from screens.commands import form_for
from tests.commands.examples import EXAMPLES, approving, operators_entries
from tests.support.company import BECAUSE, DAY, policy, product
from tests.support.operator import sit_at

each_example = pytest.mark.parametrize(("command", "prepare"), EXAMPLES, ids=[each.words for each, _ in EXAMPLES])


def test_every_command_has_an_example():
    assert sorted(kind.words for kind in COMMANDS) == sorted(command.words for command, _ in EXAMPLES)


@each_example
def test_it_survives_json_and_its_command_line_parses_back_to_it(lite, monkeypatch, command, prepare):
    assert type(command).from_texts(json.loads(json.dumps(command.to_texts()))) == command
    parsed = []
    monkeypatch.setattr(actions, "perform", lambda _, *given, emergency: parsed.append(given))
    lite.vade(*command.arguments("a reason"))
    assert parsed == [(command, "a reason", False)]


@pytest.mark.incidents
@each_example
def test_it_previews_without_writing_is_refused_read_only_and_is_audited(busy, command, prepare):
    prepare(busy)
    before = busy.snapshot()
    with open_for_reading(load_config(busy.folder / "config.toml")) as read_only:
        assert command.preview(read_only)
        with pytest.raises(Refusal, match="read-only"):
            execute(command, read_only, Actor("contract"))
    assert "--read-only" in busy.vade("--read-only", *command.arguments("contract"), status=2).err
    if command.needs_reason:
        with busy.installation() as installation, pytest.raises(Refusal, match="reason"):
            execute(command, installation, Actor())
    assert busy.snapshot() == before

    assert busy.vade(*command.arguments("contract"), status=int(prepare is approving)).out
    assert operators_entries(busy)[-1].startswith("approvals request" if prepare is approving else command.words)


@each_example
def test_its_form_shows_its_command_line_and_executes_it(busy, command, prepare):
    prepare(busy)

    async def work(operator):
        await operator.sees("engines")
        operator.app.ask(form_for(operator.app, command))
        await operator.sees(f"vade {command.words}")
        operator.app.screen.set_focus(operator.app.screen.query("Input").last())
        await operator.confirm("contract")
        await operator.until(lambda: len(operator.app.screen_stack) == 1, "the form stayed open")
        await operator.settles()

    sit_at(busy, work)
    assert operators_entries(busy)[-1].startswith("approvals request" if prepare is approving else command.words)


@each_example
def test_its_form_answers_boxes_that_are_emptied_or_half_typed_with_a_refusal_at_worst(busy, command, prepare):
    with busy.installation() as installation:
        form = form_for(SimpleNamespace(installation=installation, status=None), command)
        opened = {field.name: field.value for field in form.fields}
        for answers in (Answers(opened | {name: text}) for name in opened for text in ("", "2025-")):
            assert form.command_line(answers).startswith(f"vade {command.words}")
            with suppress(Refusal):
                assert form.explain(answers)


def test_a_value_that_is_still_blank_is_shown_by_name_and_refused(busy):
    command = loads.LoadPayments(file=BLANK, through=BLANK)
    assert str(command) == "vade policy payments FILE --through DATE"
    with busy.installation() as installation, pytest.raises(Refusal, match="Give --through"):
        execute(replace(command, file=Path("paid.csv")), installation, Actor())


@pytest.mark.parametrize(
    ("name", "text", "complaint"),
    [("workers", "0", "from 1 to 64"), ("workers", "two", "whole number"), ("date", "12.03", "12.03")],
)
def test_a_bad_value_is_refused_with_its_cause(name, text, complaint):
    with pytest.raises(Refusal, match=complaint):
        parameters_of(runs.Run)[name].read([text])


def test_a_paid_up_policy_that_has_matured_is_not_reinstated(lite):
    lite.configure(product(on_arrears="paid_up"))
    lite.load(policy("A", term_years=10, paid_to="2020-03-12"))
    lite.pay(DAY)
    lite.run()
    assert "A is matured" in lite.refusal("policy", "reinstate", "A", *BECAUSE)


def test_a_refusal_gives_a_script_its_code_and_facts(lite):
    lite.load(policy("A"))
    error = lite.json("policy", "reinstate", "B", *BECAUSE, status=2)["error"]
    assert (error["code"], error["facts"]) == ("unknown_policy", {"policy_id": "B"})


def test_every_refusal_has_a_code_and_the_engine_spells_no_flag():
    faults = []
    for path in Path(engine.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "Refusal":
                code = node.args[0]
                if isinstance(code, ast.JoinedStr) or (
                    isinstance(code, ast.Constant) and not code.value.isidentifier()
                ):
                    faults.append(f"{path}:{node.lineno} has no code")
            elif isinstance(node, ast.Constant) and re.search(r"(^|[ `])--[a-z]", str(node.value)):
                faults += [f"{path}:{node.lineno} spells a flag"] if path.name != "command.py" else []
    assert faults == []
