"""Letter templates, sandboxed, with each language's dates and numbers."""

from collections.abc import Mapping
from datetime import date
from decimal import Decimal
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from engine.config import Config
from engine.config.anniversary import Language
from engine.errors import Refusal

if TYPE_CHECKING:
    from jinja2 import Template

BUILT_IN = Path(__file__).with_name("templates")
_LOCALES = {Language.TURKISH: "tr_TR", Language.ENGLISH: "en_GB"}


def read_templates(config: Config) -> dict[str, str]:
    """Reads the templates, by names like `notice.tr`. A file in the templates folder replaces a built-in one."""
    folder = config.folder / (config.anniversary.templates or "templates")
    if config.anniversary.templates and not folder.is_dir():
        raise Refusal("bad_config", f"anniversary.templates: there is no folder {folder}", path=folder)
    sources = {}
    for name in (f"{kind}.{language}" for kind in ("letter", "notice") for language in Language):
        own = folder / f"{name}.txt"
        try:
            sources[name] = (own if own.exists() else BUILT_IN / own.name).read_text("utf-8-sig")
        except (OSError, UnicodeError) as error:
            raise Refusal("unreadable_file", f"{own} cannot be read as UTF-8 text: {error}", path=own) from None
    return sources


class Letters:
    def __init__(self, sources: Mapping[str, str]) -> None:
        from engine.templates import render

        self._render = render
        self._templates = {name: _compile(name, source) for name, source in sources.items()}

    def render(self, name: str, context: Mapping[str, object]) -> str:
        return self._render(self._templates[name], context)


@lru_cache(maxsize=16)
def _compile(name: str, source: str) -> "Template":
    from babel import dates, numbers

    from engine.templates import compile_template

    locale = _LOCALES[Language(name.partition(".")[2])]
    marks = str.maketrans({",": numbers.get_group_symbol(locale), ".": numbers.get_decimal_symbol(locale)})

    def money(amount: Decimal) -> str:
        return f"{amount:,f}".translate(marks)

    def number(value: Decimal) -> str:
        return f"{value.normalize():,f}".translate(marks)

    def percent(share: Decimal) -> str:
        return f"%{number(share * 100)}" if locale == "tr_TR" else f"{number(share * 100)}%"

    @cache
    def long_date(day: date) -> str:
        return dates.format_date(day, "long", locale)

    return compile_template(
        source, f"{name}.txt", filters={"money": money, "number": number, "percent": percent, "date": long_date}
    )
