"""Users' own Python, named `module:name` and found beside the config or installed."""

import decimal
import hashlib
import importlib
import sys
import types
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from engine.errors import Refusal
from engine.money import SUMS


@dataclass(frozen=True, slots=True)
class Plugin:
    """A user's own function or class, named `module:name`.

    `source` is the module as it was read from beside the config, so that later edits do not reach a running job.
    """

    reference: str
    folder: Path
    file: str | None
    source: bytes | None

    @property
    def name(self) -> str:
        return self.reference.partition(":")[2]

    @property
    def checksum(self) -> str:
        return hashlib.sha256(self.source.replace(b"\r\n", b"\n")).hexdigest()[:16] if self.source else "installed"

    def load(self) -> Callable[..., Any]:
        module_name = self.reference.partition(":")[0]
        if str(self.folder) not in sys.path:
            sys.path.append(str(self.folder))  # for what the module imports in turn
        try:
            with _decimal_settings_kept():
                module = self._module(module_name)
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # noqa: BLE001 (whatever their module raises)
            raise Refusal(
                "bad_plugin",
                f"{self.reference} cannot be loaded: {type(error).__name__}: {error}",
                plugin=self.reference,
            ) from None
        found: object = getattr(module, self.name, None)
        if not callable(found):
            raise Refusal(
                "bad_plugin",
                f"{self.reference} cannot be loaded: {module_name} defines no {self.name}",
                plugin=self.reference,
            )
        return found

    def _module(self, module_name: str) -> types.ModuleType:
        if self.source is None:
            importlib.invalidate_caches()
            return importlib.import_module(module_name)
        # Under a name of its own, so that it shadows no library, and two configs can each have their version.
        private_name = f"vade_plugin_{module_name}_{self.checksum}"
        if private_name not in sys.modules:
            module = sys.modules[private_name] = types.ModuleType(private_name)
            module.__file__ = self.file
            try:
                exec(compile(self.source, str(self.file), "exec"), module.__dict__)
            except BaseException:
                del sys.modules[private_name]
                raise
        return sys.modules[private_name]


@contextmanager
def _decimal_settings_kept() -> Iterator[None]:
    """Undoes what a module does to this thread's decimal context, and to the one that new threads start from."""
    try:
        with decimal.localcontext(SUMS):
            yield
    finally:
        for setting in ("prec", "rounding", "Emin", "Emax", "capitals", "clamp", "traps"):
            setattr(decimal.DefaultContext, setting, getattr(SUMS, setting))


def find_plugin(reference: str, folder: Path) -> Plugin:
    file = folder / f"{reference.partition(':')[0]}.py"
    try:
        return Plugin(reference, folder, str(file), file.read_bytes())
    except FileNotFoundError:
        return Plugin(reference, folder, None, None)
    except OSError as error:
        raise Refusal("unreadable_file", f"{file} cannot be read: {error.strerror}", path=file) from None
