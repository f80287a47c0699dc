"""Someone at the console's keyboard."""

import asyncio
import time
from contextlib import contextmanager

from textual import events
from textual.keys import key_to_character

from console.app import Console
from console.session import Session
from engine.config_file import load_config


class Operator:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app
        self._typed_for = 0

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
        """A form may merely be hiding it, so that has to close too."""
        await self.until(lambda: len(self.app.screen_stack) == 1 and text not in self.screen, f"still saw {text}")

    async def press(self, keys, *then_sees):
        await self._send(*keys.split())
        await self.sees(*then_sees)

    async def type(self, text, *then_sees):
        await self._send(*text)
        await self.sees(*then_sees)

    async def _send(self, *keys):
        self.burst(*keys, apart=1)
        await self.pilot.pause()
        await self.until(lambda: not self.app.keys.is_waiting, "the keys were not taken")

    async def click(self, text, *then_sees):
        y, line = next((y, line) for y, line in enumerate(self.screen.split("\n")) if text in line)
        await self.pilot.click(offset=(line.index(text) + 1, y))
        await self.sees(*then_sees)

    def burst(self, *keys, apart=0):
        """All at once, as over a slow line. Keys that are stamped `apart` seconds from each other are no paste."""
        for key in keys:
            character = key_to_character(key.removeprefix("alt+"))
            event = events.Key({" ": "space", "?": "question_mark"}.get(key, key), character)
            self._typed_for += apart
            event.time += self._typed_for
            self.app.post_message(event)

    async def confirm(self, *answers):
        """Fills in the open form from the cursor on, and reads it. Enter on the last field lands on Cancel."""
        await self._send(*(key for answer in answers for key in (*answer, "enter")))
        await self.until(lambda: getattr(self.app.screen, "has_explained", False), "it never said what it will do")
        assert self.app.focused.id == "cancel", self.screen
        await self._send("tab", "enter")

    async def settles(self):
        await self.until(lambda: not self.app.session.tasks and len(self.app.screen_stack) == 1, "still busy")
        await asyncio.sleep(0.3)
        await self.until(lambda: not any(worker.is_running for worker in self.app.workers), "still loading")


@contextmanager
def console(config, *, engine=False, read_only=False, **options):
    with Session(config, engine=engine, read_only=read_only) as session:
        session.start()
        yield Console(session, **options)


def sit_at(co, work, *, size=(80, 24), config=None, **options):
    """Runs `await work(operator)` at the company's console."""

    async def sitting(app):
        async with app.run_test(size=size) as pilot:
            await work(Operator(pilot))

    with console(config or load_config(co.folder / "config.toml"), **options) as app:
        asyncio.run(sitting(app))
