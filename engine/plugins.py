"""Users' own Python, named `module:name` and found beside the config or installed."""

import ast
import builtins
import decimal
import hashlib
import importlib
import importlib.util
import sys
import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any, NamedTuple

from engine.errors import Refusal
from engine.money import SUMS

_CONFIG_FOLDERS: set[Path] = set()
"""Those that `Plugin.load` has put on the import path. What is beside one config is not installed for another."""


class ModuleSource(NamedTuple):
    """A module beside the config, as it was read. A folder with no `__init__.py` is a package with no code."""

    file: Path
    code: bytes
    is_package: bool


@dataclass(frozen=True)
class Plugin:
    """A user's own function or class, named `module:name`.

    `sources` has its module and all that it imports from beside the config, by their names, as they were read. Later
    edits then reach no running job. It is empty for a plugin that is installed.
    """

    reference: str
    folder: Path
    sources: Mapping[str, ModuleSource]

    @property
    def name(self) -> str:
        return self.reference.partition(":")[2]

    @property
    def module_name(self) -> str:
        return self.reference.partition(":")[0]

    @cached_property
    def checksum(self) -> str:
        if not self.sources:
            return _installed_version(self.module_name)
        others = (
            f"\0{name}\0".encode() + each.code
            for name, each in sorted(self.sources.items())
            if name != self.module_name
        )
        return _checksum(b"".join([self.sources[self.module_name].code, *others]))

    def load(self) -> Callable[..., Any]:
        if str(self.folder) not in sys.path:
            sys.path.append(str(self.folder))  # for an import that only the running code can name
            _CONFIG_FOLDERS.add(self.folder.resolve())
        try:
            with _decimal_settings_kept():
                importlib.invalidate_caches()
                module = importlib.import_module(_Importer.name_for(self) if self.sources else self.module_name)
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
                f"{self.reference} cannot be loaded: {self.module_name} defines no {self.name}",
                plugin=self.reference,
            )
        return found


class _Importer:
    """Imports a plugin's sources under a package of their own.

    They then shadow no library, and two configs can each have their version.
    """

    def __init__(self, package: str, sources: Mapping[str, ModuleSource]) -> None:
        self._package, self._sources = package, sources

    @classmethod
    def name_for(cls, plugin: Plugin) -> str:
        """Makes a plugin's module importable, and returns the name under which it is."""
        package = f"vade_plugin_{plugin.module_name.replace('.', '_')}_{plugin.checksum}"
        if package not in sys.modules:
            sys.modules[package] = importlib.util.module_from_spec(ModuleSpec(package, None, is_package=True))
            sys.meta_path.insert(0, cls(package, plugin.sources))
        return f"{package}.{plugin.module_name}"

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        package, _, own_name = name.partition(".")
        if package != self._package or (source := self._sources.get(own_name)) is None:
            return None
        spec = ModuleSpec(name, self, origin=str(source.file), is_package=source.is_package)  # type: ignore[arg-type]
        spec.has_location = True
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        """Asks for an ordinary module."""

    def exec_module(self, module: types.ModuleType) -> None:
        source = self._sources[module.__name__.partition(".")[2]]
        module.__dict__["__builtins__"] = vars(builtins) | {"__import__": self._import}
        exec(compile(source.code, str(source.file), "exec"), module.__dict__)

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Sequence[str] = (), level: int = 0
    ) -> types.ModuleType:
        if level or (top := name.partition(".")[0]) not in self._sources:
            return builtins.__import__(name, globals, locals, fromlist, level)
        module = builtins.__import__(f"{self._package}.{name}", globals, locals, fromlist)
        return module if fromlist else sys.modules[f"{self._package}.{top}"]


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
    """Reads a plugin's module from beside the config, if it is there, with the others there that it imports."""
    module_name = reference.partition(":")[0]
    sources: dict[str, ModuleSource] = {}
    wanted = [module_name]
    while wanted:
        name = wanted.pop()
        top = name.partition(".")[0]
        is_own = name == module_name and (folder / f"{name}.py").is_file()
        if name in sources or not (is_own or top in sources or not _is_installed(top, folder)):
            continue
        if source := _read(folder, name):
            sources[name] = source
            wanted += [name.rpartition(".")[0]] if "." in name else []
            wanted += _imports(name, source)
    return Plugin(reference, folder, sources if module_name in sources else {})


def _read(folder: Path, name: str) -> ModuleSource | None:
    path = folder.joinpath(*name.split("."))
    for file, is_package in ((path / "__init__.py", True), (path.with_name(f"{path.name}.py"), False)):
        try:
            return ModuleSource(file, file.read_bytes(), is_package)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError as error:
            raise Refusal("unreadable_file", f"{file} cannot be read: {error.strerror}", path=file) from None
    return ModuleSource(path, b"", is_package=True) if path.is_dir() else None


def _imports(name: str, source: ModuleSource) -> Iterator[str]:
    """The names of the modules that a source may import, wherever in it the statement stands."""
    package = name if source.is_package else name.rpartition(".")[0]
    with suppress(SyntaxError, ValueError, ImportError):  # loading it will say what is wrong
        for node in ast.walk(ast.parse(source.code)):
            match node:
                case ast.Import(names=names):
                    yield from (each.name for each in names)
                case ast.ImportFrom(module=module, names=names, level=level):
                    base = importlib.util.resolve_name("." * level + (module or ""), package)
                    yield from (base, *(f"{base}.{each.name}" for each in names))
                case ast.Call(
                    func=ast.Name(id="import_module" | "__import__") | ast.Attribute(attr="import_module"),
                    args=[ast.Constant(value=str(named)), *_],
                ) if named[:1].isidentifier():
                    yield named


def _is_installed(top_name: str, folder: Path) -> bool:
    elsewhere = [entry for entry in sys.path if Path(entry).resolve() not in {folder.resolve(), *_CONFIG_FOLDERS}]
    spec = PathFinder.find_spec(top_name, elsewhere)
    return top_name in sys.stdlib_module_names or bool(spec and spec.origin)


def _installed_version(module_name: str) -> str:
    """The version of the distribution that has a module, or else a checksum of the module's file."""
    from importlib import metadata

    names = sorted(set(metadata.packages_distributions().get(module_name.partition(".")[0], ())))
    if names:
        return ", ".join(f"{name} {metadata.version(name)}" for name in names)
    with suppress(ImportError, OSError, ValueError):
        if (spec := importlib.util.find_spec(module_name)) and spec.origin:
            return _checksum(Path(spec.origin).read_bytes())
    return "installed"


def _checksum(code: bytes) -> str:
    return hashlib.sha256(code.replace(b"\r\n", b"\n")).hexdigest()[:16]
