"""The confirmation. It rests on Cancel, takes a reason, and shows the same action as a command line."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.screen import ModalScreen
from textual.widgets import Button, Input

from engine.errors import Refusal, VadeError, option_flag
from screens.actions import Answers, Field, Form
from screens.host import host_of
from screens.literal import BAD, MUTED, lines, plain
from screens.widgets.fetcher import Fetcher
from screens.widgets.view import Panel, Text

_CROWDED_FROM = 7
"""With this many boxes, a short terminal has no room for both a refusal and the explanation."""


class Dialog(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "cancel"),
        # With priority, the focus moves before the next key is sent anywhere, however fast it is typed.
        Binding("tab,down", "move(1)", priority=True),
        Binding("shift+tab,up", "move(-1)", priority=True),
        Binding("right", "sideways(1)", priority=True),
        Binding("left", "sideways(-1)", priority=True),
        Binding("enter", "enter", priority=True),
    ]

    def __init__(self, form: Form, *, production: bool) -> None:
        super().__init__()
        self._form, self._working, self._over = form, False, False
        self._fields = list(form.fields)
        if form.writes:
            self._fields.append(Field("reason", "reason", placeholder="why; it goes into the audit trail"))
        if production and form.launches:
            self._fields.append(Field("typed", "confirm", placeholder="production: type the date"))
        self._inputs = {
            field.name: Input(field.value, field.placeholder, password=field.secret, compact=True, max_length=2000)
            for field in self._fields
        }
        self._explanation, self._command, self._problem = Text(id="explanation"), Text(id="command"), Text(id="problem")
        self._fetcher = Fetcher(self, lambda error: self._explanation.show(plain(self._describe(error), MUTED)))

    def compose(self) -> ComposeResult:
        with Panel(self._form.title, id="dialog"):
            yield self._explanation
            for field in self._fields:
                self._inputs[field.name].cursor_blink = False
                yield Horizontal(
                    Text(plain(field.label, MUTED), classes="label"), self._inputs[field.name], classes="field"
                )
            yield self._command
            yield self._problem
            with Horizontal(id="buttons"):
                yield Button("Cancel", id="cancel", compact=True)
                yield Button(plain(self._form.verb), id="confirm", compact=True)

    def on_mount(self) -> None:
        self.app.clear_notifications()  # they would cover the buttons
        empty = (
            self._inputs[field.name]
            for field in self._fields
            if field.start_here or (field.required and not field.value)
        )
        self.set_focus(next(empty, None) or next(iter(self._inputs.values()), None) or self.query_one("#cancel"))
        self._explain()

    def on_input_changed(self) -> None:
        if self.has_class("crowded"):
            self.remove_class("crowded")
            self._problem.show(plain(""))
        self._explain()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "sideways" or isinstance(self.focused, Button)

    def action_move(self, step: int) -> None:
        self.focus_next() if step > 0 else self.focus_previous()

    action_sideways = action_move

    def action_enter(self) -> None:
        if isinstance(self.focused, Button):
            self.focused.press()
        else:  # nothing is at stake in a form that only reads
            self.focus_next() if self._form.writes else self.query_one("#confirm", Button).press()

    def on_button_pressed(self, event: Button.Pressed) -> None:
        self._once_typed(list(self._inputs.values())) if event.button.id == "confirm" else self.action_cancel()

    def _once_typed(self, boxes: list[Input]) -> None:
        """Confirms when each box has worked through the keys that it was sent."""
        boxes[0].call_later(self._once_typed, boxes[1:]) if boxes else self.call_later(self._confirm)

    def action_cancel(self) -> None:
        if not self._working:
            self._close()

    @property
    def _answers(self) -> Answers:
        return Answers({name: box.value for name, box in self._inputs.items()})

    def _explain(self) -> None:
        answers = self._answers
        self._command.show(plain(self._form.command_line(answers), MUTED))
        self._fetcher.fetch(lambda: lines(self._form.explain(answers)), self._explanation.show)

    def _confirm(self) -> None:
        answers, form = self._answers, self._form
        if self._working:
            return
        if blank := next((field for field in self._fields if field.required and not answers[field.name]), None):
            self._ended(Refusal("missing_value", f"Fill in {blank.label} first."))
            self.set_focus(self._inputs[blank.name])
        elif form.launches and "typed" in self._inputs and answers["typed"] != form.launches(answers):
            self._ended(Refusal("not_confirmed", f"This is production. Type {form.launches(answers)} to confirm."))
            self.set_focus(self._inputs["typed"])
        else:
            self._working = True
            self._problem.show(plain("Working…", MUTED))
            host_of(self).start(form.title, lambda how: form.perform(answers, how), self._progressed, self._ended)

    def _progressed(self, progress: object) -> None:
        self._ended(None)

    def _ended(self, error: VadeError | None) -> None:
        """Closes the form once its action has ended or shows progress. A refusal leaves it open, as typed."""
        if self._over:
            if error:
                self.app.notify(plain(self._describe(error)).plain, severity="error", timeout=20, markup=False)
        elif error:
            self._working = False
            said = self._describe(error).split("\n")
            del said[5:-1]  # a long list of faults is cut, but not the advice that ends it
            self._problem.show(lines(plain(line, BAD) for line in said))
            self.set_class(len(self._fields) >= _CROWDED_FROM, "crowded")
        else:
            answers = self._answers
            self._close()
            if self._form.then:
                self._form.then(answers)

    def _describe(self, error: VadeError) -> str:
        """An error's text. It names a field by the label of its box, or by its flag if this form has no such box."""
        labels = {field.name: f"“{field.label}”" for field in self._fields}
        if isinstance(error, Refusal):
            return error.explain(lambda name: labels.get(name) or option_flag(name))
        return str(error)

    def _close(self) -> None:
        if not self._over:
            self._over = True
            self.dismiss()
