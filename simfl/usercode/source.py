"""A user's file and the modules beside it, loaded apart from every other project's."""

import hashlib
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any, Self

import cloudpickle

from simfl.errors import InputError, describe, is_library, unknown_name
from simfl.usercode.imports import SOURCE_NAME, imported_neighbours, redirected

PACKAGE_NAME = re.compile(r"simfl_user_[0-9a-f]{16}")
"""Of the package that holds one source's modules."""


@dataclass(frozen=True)
class Source:
    """The texts as they were at one moment, so that a later edit cannot slip into a run, and a cluster needs no files.

    Its modules form a package of their own, so two folders may each have a `helper.py`.
    """

    path: Path
    digest: str
    """Of the texts, wherever they lie."""
    texts: Mapping[str, bytes] = field(compare=False, repr=False)
    """By their paths from the file's folder."""
    neighbours: frozenset[str] = field(compare=False, repr=False)

    @classmethod
    def read(cls, path: Path) -> Self:
        if not path.is_file():
            raise InputError(f"there is no file {path}.")
        files, texts, neighbours = [path], {}, set[str]()
        for file in files:
            texts[file.relative_to(path.parent).as_posix()] = text = file.read_bytes()
            for name, found in imported_neighbours(text, path.parent).items():
                neighbours.add(name)
                files += [each for each in found if each not in files]
        return cls(path, hashlib.sha256(ascii(texts).encode()).hexdigest(), texts, frozenset(neighbours))

    @cached_property
    def package(self) -> str:
        return f"simfl_user_{hashlib.sha256(ascii((self.path, self.digest)).encode()).hexdigest()[:16]}"

    def get(self, name: str) -> Any:
        """What the file defines under that name. The file runs when it is first asked."""
        try:
            with self.importable():
                module = self.module(f"{self.package}.__main__")
        except (Exception, SystemExit) as error:
            raise InputError(f"{self.path} failed to load: {describe(error)}") from error
        if not hasattr(module, name):
            public = (name for name in vars(module) if not name.startswith("_"))
            raise InputError(f"{self.path}: {unknown_name('name', name, public)}")
        return getattr(module, name)

    def module(self, full_name: str) -> ModuleType:
        self.open()
        return import_module(full_name)

    def full_name(self, name: str) -> str:
        """What `name` means to an import in these texts."""
        self.open()
        return f"{self.package}.{name}" if name.partition(".")[0] in self.neighbours else name

    def open(self) -> None:
        if self.package not in sys.modules:
            sys.meta_path.insert(0, _Importer(self))
            cloudpickle.register_pickle_by_value(import_module(self.package))

    def close(self) -> None:
        """Forget its modules, so that they run anew when they are next asked for."""
        sys.meta_path[:] = [each for each in sys.meta_path if not (isinstance(each, _Importer) and each.source == self)]
        for name in [name for name in sys.modules if name.partition(".")[0] == self.package]:
            del sys.modules[name]

    @contextmanager
    def importable(self) -> Iterator[None]:
        """Let libraries such as pickle import from the folder by plain names, for the block alone."""
        folder, known = self.path.parent, set(sys.modules)
        sys.path.append(str(folder))
        try:
            yield
        finally:
            if str(folder) in sys.path:
                del sys.path[-1 - sys.path[::-1].index(str(folder))]
            for name in [name for name in sys.modules.keys() - known if not PACKAGE_NAME.match(name)]:
                file = vars(sys.modules[name]).get("__file__") if isinstance(sys.modules[name], ModuleType) else None
                if file and file.endswith(".py") and Path(file).is_relative_to(folder) and not is_library(file):
                    del sys.modules[name]


def close_sources() -> None:
    """So that each study of a notebook runs the files again, and they see today's surroundings."""
    for importer in [each for each in sys.meta_path if isinstance(each, _Importer)]:
        importer.source.close()


class _Module(ModuleType):
    def __reduce__(self) -> tuple[Any, ...]:
        return vars(self)[SOURCE_NAME].module, (self.__name__,)


class _Importer(MetaPathFinder, Loader):
    def __init__(self, source: Source) -> None:
        self.source = source

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        source, (package, *inner) = self.source, fullname.split(".")
        if package != source.package:
            return None
        candidates = ["/".join([*inner, "__init__.py"]), f"{'/'.join(inner)}.py"] if inner else []
        file = source.path.name if inner == ["__main__"] else next(filter(source.texts.__contains__, candidates), None)
        if inner and not file and not any(name.startswith(f"{'/'.join(inner)}/") for name in source.texts):
            return None
        spec = ModuleSpec(fullname, self, origin=file and str(source.path.parent / file), loader_state=file)
        spec.has_location = bool(file)
        if not file or file.endswith("/__init__.py"):
            spec.submodule_search_locations = [str(source.path.parent.joinpath(*inner))]
        return spec

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _Module(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        source = vars(module)[SOURCE_NAME] = self.source
        if module.__spec__ and (name := module.__spec__.loader_state):
            file = source.path.parent / name
            tree = redirected(source.texts[name], file, source.neighbours, source.package)
            exec(compile(tree, file, "exec", dont_inherit=True), vars(module))
