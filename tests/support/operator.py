"""Someone at the console's keyboard."""

import asyncio
import time
from contextlib import contextmanager

from textual import events

from console.app import Console
from console.session import Session
from engine.config_file import load_config


class Operator:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    @property
    def screen(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    async def until(self, condition, what):
        give_up_at = time.monotonic() + 40
        while not condition():
            assert time.monotonic() < give_up_at, f"{what}\n{self.screen}"
            await asyncio.sleep(0.03)
        await self.pilot.pause()

    async def sees(self, *texts):
        await self.until(lambda: all(text in self.screen for text in texts), f"never saw {texts}")

    async def no_longer_sees(self, text):
        await self.until(lambda: text not in self.screen, f"still saw {text}")

    async def press(self, keys, *then_sees):
        await self.pilot.press(*keys.split())
        await self.sees(*then_sees)

    async def type(self, text, *then_sees):
        await self.pilot.press(*text)
        await self.sees(*then_sees)

    def burst(self, *keys):
        """All at once, as over a slow line."""
        for key in keys:
            self.app.post_message(events.Key(key, key if len(key) == 1 else None))

    async def confirm(self, *answers):
        """Fills in the open form from the cursor on. Enter on the last field lands on Cancel."""
        for answer in answers:
            await self.pilot.press(*answer, "enter")
        assert self.app.focused.id == "cancel", self.screen
        await self.pilot.press("tab", "enter")

    async def settles(self):
        await self.until(lambda: not self.app.session.tasks and len(self.app.screen_stack) == 1, "still busy")
        await asyncio.sleep(0.3)
        await self.until(lambda: not any(worker.is_running for worker in self.app.workers), "still loading")


@contextmanager
def console(config, *, engine=False, read_only=False, **options):
    with Session(config, engine=engine, read_only=read_only) as session:
        session.start()
        yield Console(session, **options)


def sit_at(co, work, *, size=(80, 24), **options):
    """Runs `await work(operator)` at the company's console."""

    async def sitting(app):
        async with app.run_test(size=size, notifications=True) as pilot:
            await work(Operator(pilot))

    with console(load_config(co.folder / "config.toml"), **options) as app:
        asyncio.run(sitting(app))
