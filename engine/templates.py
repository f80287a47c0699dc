"""Users' Jinja templates: sandboxed, and bounded in time and size so that a slip cannot stall a job.

Every value that a template builds is measured. An operation that could multiply a size is judged before it runs.
"""

import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import wraps
from itertools import islice
from typing import Any, ClassVar
from weakref import WeakSet

from jinja2 import StrictUndefined, Template, TemplateSyntaxError, nodes
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import missing
from jinja2.visitor import NodeTransformer

from engine.errors import Refusal

MAX_CHARACTERS = 1_000_000
MAX_SECONDS = 2.0

# Each of these takes a width or a count, and would build whatever size it is given in one uninterruptible call.
_SIZED = frozenset(
    {"batch", "center", "expandtabs", "indent", "ljust", "rjust", "slice", "to_bytes", "tojson", "zfill"}
)
# Each of these may put in a copy of one argument for every piece of another.
_REPEATING = frozenset({"format", "format_map", "indent", "join", "replace", "translate", "urlize", "wordwrap"})
_LONG_WIDTH = re.compile(r"(%(\(\w*\))?|\{\w*:.?)[-+ #<>^=,_.\d]{0,12}\d{4}")
_WIDTH_FROM_ARGUMENT = re.compile(r"%[-+ #.\d]{0,12}\*|\{\w*:[^{}]{0,12}\{")
_MOST_DIGITS = 4000

_rendering = threading.local()
_sets_names: "WeakSet[Template]" = WeakSet()


class _Values(dict[str, object]):
    def __missing__(self, name: str) -> object:
        return missing


class TemplateLimitPassed(ValueError):
    def __init__(self) -> None:
        super().__init__(f"the template is past its limit of {MAX_SECONDS:g} seconds or {MAX_CHARACTERS:,} characters")


def _spend(size: int = 0) -> None:
    # The thread's own processor time, so that a busy or frozen machine fails no letter.
    spent = time.thread_time()
    if _rendering.began is None:
        _rendering.began = spent
    if size > MAX_CHARACTERS or spent - _rendering.began > MAX_SECONDS:
        raise TemplateLimitPassed


def _size(value: object) -> int:
    """Estimates how many characters a value would print as. It stops counting once past the limit."""
    size, unmeasured = 0, [value]
    while unmeasured and size <= MAX_CHARACTERS:
        each = unmeasured.pop()
        if isinstance(each, str | bytes | range):
            size += len(each)
        elif isinstance(each, int) and each.bit_length() > 3 * _MOST_DIGITS:
            raise TemplateLimitPassed
        elif isinstance(each, list | tuple | dict):
            size += len(each)
            unmeasured += each.items() if isinstance(each, dict) else each
    return size


def _measured(value: object) -> object:
    _spend(_size(value))
    return value


def _metered(items: Iterable[object]) -> Iterator[object]:
    for item in items:
        _spend()
        yield item


def _largest_number(arguments: Iterable[object]) -> int:
    return max((each for each in arguments if isinstance(each, int)), default=0)


def _judge(name: str, value: object, arguments: Sequence[object]) -> None:
    """Refuses a call of that filter or method on `value` that could build far too much before it is measured."""
    if name in _SIZED:
        pieces = value.count("\t") + value.count("\n") if isinstance(value, str) and name != "center" else 0
        _spend(_largest_number(arguments) * max(pieces, 1))
    if name in ("format", "format_map") and isinstance(value, str):
        _spend(MAX_CHARACTERS + 1 if _LONG_WIDTH.search(value) else 0)
        _spend(_largest_number(arguments) if _WIDTH_FROM_ARGUMENT.search(value) else 0)
    if name in _REPEATING:
        # What is really built is measured afterwards. This only keeps that to a hundred times the limit.
        _spend(_size(value) * max(map(_size, arguments), default=0) // 100)


def _guarded(name: str, function: Callable[..., object]) -> Callable[..., object]:
    """Wraps a filter so that each call is judged before it runs and its result is measured afterwards."""
    skipped = 1 if hasattr(function, "jinja_pass_arg") else 0

    @wraps(function)
    def call(*arguments: object, **options: object) -> object:
        value, *rest = arguments[skipped:]
        if isinstance(value, Iterator):  # the result of `map` and its like, which is made only as it is read
            value = _measured(list(map(_measured, value)))
        _judge(name, value, [*rest, *options.values()])
        return _measured(function(*arguments[:skipped], value, *rest, **options))

    return call


def _joined(parts: Iterable[str]) -> str:
    """Joins a template's output, and measures it every few dozen parts. Each part has been measured by itself."""
    text, remaining = "", iter(parts)
    while batch := list(islice(remaining, 64)):
        text += "".join(batch)
        if len(text) > MAX_CHARACTERS:
            raise TemplateLimitPassed
    return text


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops: ClassVar[frozenset[str]] = frozenset({"+", "%", "*", "**"})  # type: ignore[misc]
    concat = staticmethod(_joined)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator == "**":
            _spend(MAX_CHARACTERS + 1 if abs(right) * len(str(left)) > 1000 else 0)
        elif operator == "*":
            _spend(max(_size(left), _size(right)) * _largest_number((left, right)))
        elif operator == "%":
            _judge("format", left, right if isinstance(right, tuple) else [right])
        return _measured(super().call_binop(context, operator, left, right))

    def call(self, context: Context, function: Any, /, *arguments: Any, **options: Any) -> Any:  # type: ignore[override,unused-ignore]
        method = getattr(function, "__wrapped__", function)  # the sandbox wraps str.format
        given = [*arguments, *options.values()]
        _judge(getattr(method, "__name__", ""), getattr(method, "__self__", None), given)
        return _measured(super().call(context, function, *arguments, **options))


class _Metering(NodeTransformer):
    """Adds the checks for which the sandbox has no hook: on loops, on `~`, and on lists of lists."""

    def generic_visit(self, node: nodes.Node, *_: Any, **__: Any) -> nodes.Node:
        node = super().generic_visit(node)
        if isinstance(node, nodes.For):
            node.iter = nodes.Filter(node.iter, "metered", [], [], None, None, lineno=node.lineno)
        if isinstance(node, nodes.Concat):
            # Its parts are measured together first, since there may be any number of them.
            parts = nodes.Filter(nodes.List(node.nodes), "measured", [], [], None, None, lineno=node.lineno)
            return nodes.Filter(parts, "join", [], [], None, None, lineno=node.lineno)
        if isinstance(node, nodes.List | nodes.Dict) or (isinstance(node, nodes.Tuple) and node.ctx == "load"):
            return nodes.Filter(node, "measured", [], [], None, None, lineno=node.lineno)
        return node


def compile_template(
    source: str, name: str, *, html: bool = False, filters: Mapping[str, Callable[..., object]] | None = None
) -> Template:
    if len(source) > MAX_CHARACTERS:
        raise Refusal(
            "limit_passed", f"{name} is longer than the limit of {MAX_CHARACTERS:,} characters.", limit=MAX_CHARACTERS
        )
    sandbox = _Sandbox(
        undefined=StrictUndefined,
        autoescape=html,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,
        finalize=lambda value: "" if value is None else value,
    )
    del sandbox.globals["lipsum"]
    sandbox.filters = {each: _guarded(each, function) for each, function in sandbox.filters.items()}
    sandbox.filters |= {"metered": _metered, "measured": _measured, **(filters or {})}
    if html:  # a value from a list is never markup, whatever the template asks
        sandbox.filters["safe"] = lambda value: value
    try:
        tree = _Metering().visit(sandbox.parse(source))
        if any(tree.find_all(nodes.ScopedEvalContextModifier)):
            raise Refusal("bad_template", f"{name} may not switch autoescape: values always stay text.")
        template = sandbox.from_string(tree.set_environment(sandbox))
        if any(tree.find_all((nodes.Assign, nodes.AssignBlock, nodes.Macro, nodes.Import, nodes.FromImport))):
            _sets_names.add(template)
        return template
    except TemplateSyntaxError as error:
        raise Refusal("bad_template", f"{name}, line {error.lineno}: {error.message}", line=error.lineno) from None
    except RecursionError:
        raise Refusal("bad_template", f"{name} is nested too deeply.") from None


def render(template: Template, values: Mapping[str, object]) -> str:
    _rendering.began = None
    known = _Values(template.environment.globals)
    known.update(values)
    context = Context(template.environment, known, template.name, template.blocks)
    if template not in _sets_names:  # then each name is one of these, and finding it needs no Python
        context.resolve_or_missing = known.__getitem__  # type: ignore[method-assign,assignment]
    return _joined(template.root_render_func(context))
