"""Users' Jinja templates: sandboxed, and bounded in time and size so that a slip cannot stall a job."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, ClassVar

from jinja2 import StrictUndefined, Template, TemplateSyntaxError, nodes
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment

from engine.errors import Refusal

MAX_CHARACTERS = 1_000_000
MAX_SECONDS = 2.0

# Each of these takes a width or a count, and would build whatever size it is given in one uninterruptible call.
_SIZED = frozenset({"batch", "center", "expandtabs", "indent", "ljust", "rjust", "slice", "zfill"})

_rendering = threading.local()


class TooMuch(ValueError):
    def __init__(self) -> None:
        super().__init__(f"the template is past its limit of {MAX_SECONDS:g} seconds or {MAX_CHARACTERS:,} characters")


def _spend(size: int = 0) -> None:
    # The thread's own processor time, so that a busy or frozen machine fails no letter.
    spent = time.thread_time()
    if _rendering.began is None:
        _rendering.began = spent
    if size > MAX_CHARACTERS or spent - _rendering.began > MAX_SECONDS:
        raise TooMuch


def _metered(items: Iterable[object]) -> Iterator[object]:
    for item in items:
        _spend()
        yield item


def _sizes(arguments: Iterable[object]) -> int:
    return max((each for each in arguments if isinstance(each, int)), default=0)


def _capped(function: Callable[..., object]) -> Callable[..., object]:
    def call(value: object, *arguments: object, **options: object) -> object:
        _spend(_sizes([*arguments, *options.values()]))
        return function(value, *arguments, **options)

    return call


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops: ClassVar[frozenset[str]] = frozenset({"*", "**"})  # type: ignore[misc]

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator == "**":
            _spend(MAX_CHARACTERS + 1 if abs(right) * len(str(left)) > 1000 else 0)
        elif sized := [each for each in (left, right) if hasattr(each, "__len__")]:
            _spend(len(sized[0]) * _sizes((left, right)))
        return super().call_binop(context, operator, left, right)

    def call(self, context: Context, function: Any, /, *arguments: Any, **options: Any) -> Any:  # type: ignore[override,unused-ignore]
        _spend(_sizes(arguments) if getattr(function, "__name__", "") in _SIZED else 0)
        return super().call(context, function, *arguments, **options)


def compile_template(
    source: str, name: str, *, html: bool = False, filters: Mapping[str, Callable[..., object]] | None = None
) -> Template:
    if len(source) > MAX_CHARACTERS:
        raise Refusal(f"{name} is longer than the limit of {MAX_CHARACTERS:,} characters.")
    sandbox = _Sandbox(
        undefined=StrictUndefined,
        autoescape=html,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,
        finalize=lambda value: "" if value is None else value,
    )
    del sandbox.globals["lipsum"]
    sandbox.filters |= {name: _capped(sandbox.filters[name]) for name in _SIZED & sandbox.filters.keys()}
    sandbox.filters |= {"metered": _metered, **(filters or {})}
    if html:  # a value from a list is never markup, whatever the template asks
        sandbox.filters["safe"] = lambda value: value
    try:
        tree = sandbox.parse(source)
        for loop in list(tree.find_all(nodes.For)):
            loop.iter = nodes.Filter(loop.iter, "metered", [], [], None, None, lineno=loop.lineno)
        if any(tree.find_all(nodes.ScopedEvalContextModifier)):
            raise Refusal(f"{name} may not switch autoescape: values always stay text.")
        return sandbox.from_string(tree.set_environment(sandbox))  # type: ignore[arg-type]
    except TemplateSyntaxError as error:
        raise Refusal(f"{name}, line {error.lineno}: {error.message}") from None
    except RecursionError:
        raise Refusal(f"{name} is nested too deeply.") from None


def render(template: Template, values: Mapping[str, object]) -> str:
    _rendering.began = None
    # Not render(), which would join the parts before their size is known.
    parts = list(
        template.root_render_func(template.new_context({**template.environment.globals, **values}, shared=True))
    )
    if sum(map(len, parts)) > MAX_CHARACTERS:
        raise TooMuch
    return "".join(parts)
