"""A user's file and the modules beside it, loaded apart from every other project's."""

import hashlib
import sys
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib import import_module
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any, Self

import cloudpickle

from simfl.errors import InputError, describe, unknown_name
from simfl.usercode.imports import SOURCE_NAME, imported_neighbours, importing_from, redirected


@dataclass(frozen=True)
class Source:
    """The texts as they were at one moment, so that a later edit cannot slip into a run, and a cluster needs no files.

    Each module is loaded inside a package that is named after its folder and its texts. So two folders may each have
    a `helper.py`, while two files of one folder share theirs.
    """

    path: Path
    texts: Mapping[str, bytes] = field(compare=False, repr=False)
    """By their paths from the file's folder."""
    packages: Mapping[str, str] = field(hash=False)
    """The package of each module beside the file, and under the empty name the file's own."""

    @classmethod
    def read(cls, path: Path) -> Self:
        if not path.is_file():
            raise InputError(f"there is no file {path}.")
        folder, read = path.parent, cache(Path.read_bytes)
        imported = cache(lambda file: imported_neighbours(read(file), folder))

        def with_imports(files: list[Path]) -> dict[str, bytes]:
            files = list(files)
            for file in files:
                files += [each for found in imported(file).values() for each in found if each not in files]
            return {file.relative_to(folder).as_posix(): read(file) for file in sorted(files)}

        texts = with_imports([path])
        modules = {"": [path]} | {name: found for file in texts for name, found in imported(folder / file).items()}
        packages = {name: f"simfl_user_{_unique_name(folder, with_imports(files))}" for name, files in modules.items()}
        return cls(path=path, texts=texts, packages=packages)

    @cached_property
    def own_name(self) -> str:
        """As another file would import it, if one could."""
        stem = self.path.stem
        return stem if stem.isidentifier() and f"{stem}/__init__.py" not in self.texts else f"__{_unique_name(stem)}__"

    def get(self, name: str) -> Any:
        """What the file defines under that name. The file runs when it is first asked."""
        try:
            with self.importable():
                module = self.module(f"{self.packages['']}.{self.own_name}")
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
        package = name.partition(".")[0] and self.packages.get(name.partition(".")[0])
        return f"{package}.{name}" if package else name

    def open(self) -> None:
        if not any(isinstance(each, _Finder) and each.source == self for each in sys.meta_path):
            sys.meta_path.insert(0, _Finder(self))
        for package in self.packages.values():
            if package not in sys.modules:
                cloudpickle.register_pickle_by_value(import_module(package))

    def close(self) -> None:
        """Forget its modules, so that they run anew when they are next asked for."""
        sys.meta_path[:] = [each for each in sys.meta_path if not (isinstance(each, _Finder) and each.source == self)]
        for name in [name for name in sys.modules if name.partition(".")[0] in self.packages.values()]:
            del sys.modules[name]

    def importable(self) -> AbstractContextManager[None]:
        """Let libraries such as pickle import from the folder by plain names, for the block alone."""
        return importing_from(self.path.parent)


def close_sources() -> None:
    """So that each study of a notebook runs the files again, and they see today's surroundings."""
    for finder in [each for each in sys.meta_path if isinstance(each, _Finder)]:
        finder.source.close()


def _unique_name(*content: object) -> str:
    """It keeps modules apart in `sys.modules`. A run's key is made by `fingerprint`."""
    return hashlib.sha256(ascii(content).encode()).hexdigest()[:16]


class _Module(ModuleType):
    def __reduce__(self) -> tuple[Any, ...]:
        return vars(self)[SOURCE_NAME].module, (self.__name__,)


class _Finder(MetaPathFinder):
    def __init__(self, source: Source) -> None:
        self.source = source

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        source, (package, *inner) = self.source, fullname.split(".")
        if package not in source.packages.values():
            return None
        place = "/".join(inner)
        candidates = [source.path.name] if place == source.own_name else [f"{place}/__init__.py", f"{place}.py"]
        file = next(filter(source.texts.__contains__, candidates), None)
        if inner and not file and not any(name.startswith(f"{place}/") for name in source.texts):
            return None
        origin = source.path.parent / (file or Path(place, "__init__.py"))
        spec = ModuleSpec(fullname, _Loader(fullname, origin, source, file), origin=str(origin))
        spec.has_location = bool(file)
        if origin.name == "__init__.py" and file != source.path.name:
            spec.submodule_search_locations = [str(origin.parent)]
        return spec


class _Loader(SourceFileLoader):
    """It runs the kept text, and inherits the way to a package's data files."""

    def __init__(self, name: str, origin: Path, source: Source, file: str | None) -> None:
        super().__init__(name, str(origin))
        self._source, self._file = source, file

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _Module(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        source = vars(module)[SOURCE_NAME] = self._source
        if self._file:
            tree = redirected(source.texts[self._file], Path(self.path), source.packages)
            exec(compile(tree, self.path, "exec", dont_inherit=True), vars(module))
