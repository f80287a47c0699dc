"""The confirmation. It rests on Cancel, takes a reason, and shows the same action as a command line."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import ClassVar, TypeVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Button, Input

from engine.audit import recent_reasons
from engine.errors import Refusal, VadeError, option_flag
from engine.progress import Doing
from engine.text import printable
from screens.actions import Answers, Field, Form, say_nothing
from screens.host import Host
from screens.literal import BAD, KEY, MUTED, WARN, joined, lines, plain
from screens.messages import ConsoleMessage, Tone
from screens.widgets.fetcher import Fetcher
from screens.widgets.picker import Picker
from screens.widgets.view import Panel, Scroller, Text

T = TypeVar("T")

_OWN_BOXES = ("reason", "typed")
_FRAME_LINES = 8
"""The border, the command line, the picker, the buttons and the gaps."""


class Dialog(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "cancel", priority=True),
        Binding("tab,down", "move(1)", priority=True),
        Binding("shift+tab,up", "move(-1)", priority=True),
        Binding("right", "sideways(1)", priority=True),
        Binding("left", "sideways(-1)", priority=True),
        Binding("enter", "enter", priority=True),
        Binding("ctrl+s", "confirm", priority=True),
        Binding("ctrl+l", "confirm_for_last_reason", priority=True),
        Binding("ctrl+n", "pick", priority=True),
        Binding("ctrl+o", "more", priority=True),
        Binding("ctrl+r", "preview", priority=True),
        Binding("pagedown", "read(1)", priority=True),
        Binding("pageup", "read(-1)", priority=True),
    ]

    def __init__(self, host: Host, form: Form) -> None:
        super().__init__()
        self._host = host
        self.form, self.is_working, self._is_open, self._is_over = form, False, False, False
        self._fields = list(form.fields)
        if form.writes:
            why = Field("reason", "reason", form.reason, "why; it goes into the audit trail", options=self._reasons)
            self._fields.append(why)
        if host.installation.config.business.production and form.launches:
            self._fields.append(Field("typed", "confirm", placeholder="production: type the date"))
        self._inputs = {
            field.name: Input(field.value, field.placeholder, password=field.secret, compact=True, max_length=2000)
            for field in self._fields
        }
        self._explanation = Text(
            plain("Working out what it will do…" if form.explain is not say_nothing else "", MUTED)
        )
        self._reading = Scroller(self._explanation, id="explanation", can_focus=False)
        self._boxes = Scroller(id="boxes", can_focus=False)
        self._picker, self._command, self._problem = Picker(), Text(id="command"), Text(id="problem")
        self._fetcher = Fetcher(self)
        self._said: Content | None = None
        self._said_for: dict[str, str] | None = None
        self._confirms_if_unchanged = False
        self._problem_for: dict[str, str] | None = None
        self._problem_lines = 0
        self._problem.display = False
        self._earlier_reasons: Sequence[str] | None = None
        """It is None until they have been read."""
        self._confirms_for_last_reason = False

    @property
    def has_explained(self) -> bool:
        """Whether what it says it will do is for the boxes as they now are."""
        return self._said_for == self._values_explained

    @property
    def takes_keys(self) -> bool:
        is_confirming = self.is_working or self._confirms_if_unchanged or self._confirms_for_last_reason
        return self._is_open and not (is_confirming or self._picker.is_picking)

    def compose(self) -> ComposeResult:
        with Panel(self.form.title, id="dialog"):
            yield self._reading
            with self._boxes:
                for field in self._fields:
                    self._inputs[field.name].cursor_blink = False
                    label = Text(plain(field.label, MUTED), classes="label")
                    yield Horizontal(label, self._inputs[field.name], classes="field")
            yield from (self._picker, self._command, self._problem)
            with Horizontal(id="buttons"):
                yield Text(self._keys(), id="keys")
                yield Button("Cancel", id="cancel", compact=True)
                yield Button(plain(self.form.verb), id="confirm", compact=True, classes="waiting")

    def on_mount(self) -> None:
        wanted = (field for field in self._fields if field.start_here or (field.required and not field.value))
        first = next(wanted, None) or next((field for field in self._fields if field.name == "reason"), None)
        self._focus(self._inputs[first.name] if first else next(iter(self._inputs.values()), self.query_one("#cancel")))
        self._share_room()
        self._explain()
        self._is_open = True
        if "reason" in self._inputs:
            fetcher = Fetcher(self, lambda _: self._offer_last_reason(()))
            fetcher.fetch(partial(self._reasons, self._answers), self._offer_last_reason)

    def on_resize(self) -> None:
        self._share_room()

    def on_input_changed(self) -> None:
        if self._problem_for not in (None, self._values):
            self._show_problem([])
        self._explain()
        self._offer_options()

    def on_descendant_focus(self) -> None:
        self._offer_options()

    def on_button_pressed(self, event: Button.Pressed) -> None:
        self.action_confirm() if event.button.id == "confirm" else self.action_cancel()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "sideways" or isinstance(self.focused, Button)

    def action_move(self, step: int) -> None:
        chain = [*self._inputs.values(), *self.query(Button)]
        self._focus(chain[(chain.index(self.focused) + step) % len(chain)] if self.focused in chain else chain[0])

    action_sideways = action_move

    def action_enter(self) -> None:
        if not isinstance(self.focused, Button):  # nothing is at stake in a form that only reads
            self.action_move(1) if self.form.writes or self.form.is_list else self.action_confirm()
        elif self.focused.id == "confirm":
            self.action_confirm()
        elif any(self._inputs[field.name].value != field.value for field in self._fields):
            self._show_problem([plain("ctrl+s confirms it, and esc discards it.", WARN)])
        else:
            self.action_cancel()

    def action_read(self, pages: int) -> None:
        self._reading.scroll_relative(y=pages * (self._reading.size.height - 1), animate=False)

    def action_pick(self) -> None:
        if field := self._focused_field:
            self._picker.pick(self._inputs[field.name], partial(self._options, field, self._answers))

    def action_more(self) -> None:
        self._instead(self.form.more, self._host.ask)

    def action_preview(self) -> None:
        self._instead(self.form.preview, self._host.preview)

    def action_cancel(self) -> None:
        if not self.is_working:
            self._close()

    def action_confirm_for_last_reason(self) -> None:
        if (box := self._inputs.get("reason")) and not self.is_working:
            self._confirms_for_last_reason = self._earlier_reasons is None
            if self._earlier_reasons is not None:
                box.value = box.value or next(iter(self._earlier_reasons), "")
                self.action_confirm()

    def action_confirm(self) -> None:
        answers, form = self._answers, self.form
        if self.is_working:
            return
        if blank := next((field for field in self._fields if field.required and not answers[field.name]), None):
            self._refuse(Refusal("missing_value", f"Fill in {blank.label} first."))
            self._focus(self._inputs[blank.name])
        elif form.launches and "typed" in self._inputs and answers["typed"] != form.launches(answers):
            self._refuse(Refusal("not_confirmed", f"This is production. Type {form.launches(answers)} to confirm."))
            self._focus(self._inputs["typed"])
        elif form.writes and form.explain is not say_nothing and not self.has_explained:
            self._confirms_if_unchanged = self._said is not None
            self._explain() if self._confirms_if_unchanged else self._ask_to_read()
        else:
            self.is_working = True
            self._show_problem([plain("Working…", MUTED)])
            doing = (form.doing and form.doing(answers)) or Doing(form.title)
            self._host.start(doing, lambda how: form.perform(answers, how), self._progressed, self._ended)

    @property
    def _answers(self) -> Answers:
        return Answers(self._values)

    @property
    def _values(self) -> dict[str, str]:
        return {name: box.value for name, box in self._inputs.items()}

    @property
    def _values_explained(self) -> dict[str, str]:
        return {name: text for name, text in self._values.items() if name not in _OWN_BOXES}

    @property
    def _focused_field(self) -> Field | None:
        return next((field for field in self._fields if self._inputs[field.name] is self.focused), None)

    def _focus(self, widget: object) -> None:
        assert isinstance(widget, Input | Button)
        self.set_focus(widget)
        if isinstance(widget, Input):  # now, and not when the box hears of it, which may be after the next key
            widget.select_on_focus = False
            widget.select_all()

    def _keys(self) -> Content:
        form = self.form
        keys = {"^s": form.verb.lower()[:12], "^r": form.preview and "preview", "^o": form.more and "options"}
        return joined(
            *(joined(plain(key, KEY), plain(f" {label}", MUTED)) for key, label in keys.items() if label), between="  "
        )

    def _reasons(self, _: Answers) -> Sequence[str]:
        return recent_reasons(self._host.installation.db)

    def _offer_last_reason(self, reasons: Sequence[str]) -> None:
        self._earlier_reasons = reasons
        if reasons:
            self._inputs["reason"].placeholder = f"why? ^l confirms with “{printable(reasons[0])}”"
        if self._confirms_for_last_reason:
            self.action_confirm_for_last_reason()

    def _options(self, field: Field, answers: Answers) -> Sequence[str]:
        return field.options(answers) if field.options else ()

    def _offer_options(self) -> None:
        field = self._focused_field
        if field and field.options:
            self._picker.offer(self._inputs[field.name], partial(self._options, field, self._answers))
        else:
            self._picker.offer(None, tuple)

    def _share_room(self) -> None:
        """Where not everything fits, the explanation and the boxes each scroll, and neither gets all the room."""
        room = max(self.app.size.height - _FRAME_LINES - self._problem_lines, 2)
        said = sum(1 + len(line) // 70 for line in (self._said.plain if self._said else "").split("\n"))
        for_boxes = min(len(self._fields), max(room - said, room // 2))
        self._boxes.styles.max_height, self._reading.styles.max_height = max(for_boxes, 1), max(room - for_boxes, 1)
        self.query_one(Panel).retitle(self.form.title, "PgDn reads on" if said > room - for_boxes else None)

    def _explain(self) -> None:
        answers, values = self._answers, self._values_explained
        self._command.show(plain(self.form.command_line(answers), MUTED))
        self.query_one("#confirm").set_class(not self.has_explained, "waiting")

        def explanation() -> Content:
            try:
                return lines(self.form.explain(answers))
            except VadeError as error:
                return lines(plain(line, MUTED) for line in self._describe(error).split("\n"))

        if not self.has_explained:
            self._fetcher.fetch(explanation, partial(self._explained, values))

    def _explained(self, values: dict[str, str], said: Content) -> None:
        is_unchanged = self._said is not None and said.plain == self._said.plain
        self._said, self._said_for = said, values
        self._explanation.show(said)
        self._share_room()
        self._explain()
        if self._confirms_if_unchanged and self.has_explained:
            self._confirms_if_unchanged = False
            self.action_confirm() if is_unchanged else self._ask_to_read()

    def _ask_to_read(self) -> None:
        self._host.refuse_typed_ahead()
        self._show_problem([plain("It had not yet said what it will do. Read that, and confirm again.", WARN)])

    def _instead(self, make: Callable[[Answers], T] | None, use: Callable[[T], object]) -> None:
        """Leaves the form for something else that is made from its answers, if those can be read."""
        if make:
            try:
                made = make(self._answers)
            except Refusal as refusal:
                self._refuse(refusal)
                return
            self._close()
            use(made)

    def _progressed(self, progress: object) -> None:
        self._ended(None)

    def _ended(self, error: VadeError | None) -> None:
        """Closes the form once its action has ended or shows progress. A refusal leaves it open, as typed."""
        if self._is_over:
            if error:
                self._host.say(ConsoleMessage(self._describe(error), Tone.BAD))
        elif error:
            self.is_working = False
            self._host.refuse_typed_ahead()
            self._refuse(error)
        else:
            answers = self._answers
            self._close()
            if self.form.then:
                self.form.then(answers)

    def _refuse(self, error: VadeError) -> None:
        said = self._describe(error).split("\n")
        del said[5:-1]  # a long list of faults is cut, but not the advice that ends it
        self._show_problem([plain(line, BAD) for line in said])

    def _show_problem(self, said: list[Content]) -> None:
        self._problem.show(lines(said))
        self._problem.display = bool(said)
        self._problem_for = self._values if said else None
        self._problem_lines = sum(1 + line.cell_length // 68 for line in said)
        self._share_room()
        if isinstance(self.focused, Input):
            self.call_after_refresh(self._boxes.scroll_to_widget, self.focused, animate=False)

    def _describe(self, error: VadeError) -> str:
        """An error's text. It names a field by the label of its box, or by its flag if this form has no such box."""
        labels = {field.name: f"“{field.label}”" for field in self._fields}
        elsewhere = " (ctrl+o)" if self.form.more else ""
        if isinstance(error, Refusal):
            return error.explain(lambda name: labels.get(name) or option_flag(name) + elsewhere)
        return str(error)

    def _close(self) -> None:
        if not self._is_over:
            self._is_over = True
            self.dismiss()
