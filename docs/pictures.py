"""Makes the README's pictures, from the demo: `make pictures`."""

import asyncio
import re
import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path

from console.demo.seed import Demo, demo_company
from tests.support.operator import Operator, console

HERE = Path(__file__).parent


def save(operator: Operator, name: str) -> None:
    picture = operator.app.export_screenshot(title="vade demo", simplify=True)
    (HERE / f"{name}.svg").write_text(re.sub(r"@font-face \{.*?\}", "", picture, flags=re.S), "utf-8")  # no downloads


async def the_first_screen(operator: Operator, demo: Demo) -> None:
    await operator.sees("Needs attention", "The next 24 hours")
    await operator.until(lambda: not operator.app.activities and "running" not in operator.screen, "it never settled")
    save(operator, "overview")


async def a_run_in_progress(operator: Operator, demo: Demo) -> None:
    await operator.press("2", "last 30 nights")
    await operator.type(f"g{demo.dates.missed}")
    await operator.press("enter enter", "pending")
    await operator.press("w r", "not yet tried")
    await operator.type("missed in the move")
    operator.burst("ctrl+s")
    while not all(text in operator.screen for text in ("ETA", "ltr\xa0", "✓ done")):  # it is over in seconds
        if "pending" not in operator.screen and "under way" not in operator.screen and "✓ done" in operator.screen:
            raise SystemExit("The run ended before its picture was taken. Try again.")
        await asyncio.sleep(0.02)
    save(operator, "run")


def take(demo: Demo, size: tuple[int, int], steps: Callable[[Operator, Demo], Awaitable[None]]) -> None:
    async def sitting() -> None:
        async with app.run_test(size=size) as pilot:
            await steps(Operator(pilot), demo)

    with console(demo.config, engine=True, badge="DEMO") as app:
        asyncio.run(sitting())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, demo_company(Path(folder)) as company:
        take(company, (160, 46), the_first_screen)
        take(company, (100, 26), a_run_in_progress)
