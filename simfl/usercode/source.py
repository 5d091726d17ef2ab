"""A user's file and the modules beside it, loaded apart from every other project's."""

import ast
import hashlib
import re
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib import import_module
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any, Self

import cloudpickle

from simfl.errors import InputError, describe, is_library, unknown_name

PACKAGE_NAME = re.compile(r"simfl_user_[0-9a-f]{16}")
"""Of the packages that hold users' modules."""
SOURCE_NAME = "__simfl_source__"
"""The global by which a rewritten module knows its `Source`. It goes wherever the module's functions are pickled."""


@dataclass(frozen=True)
class Source(MetaPathFinder):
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
        imported = cache(lambda file: _imported_neighbours(read(file), folder))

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
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)
        for package in self.packages.values():
            if package not in sys.modules:
                cloudpickle.register_pickle_by_value(import_module(package))

    def close(self) -> None:
        """Forget its modules, so that they run anew when they are next asked for."""
        sys.meta_path[:] = [each for each in sys.meta_path if each != self]
        for name in [name for name in sys.modules if name.partition(".")[0] in self.packages.values()]:
            del sys.modules[name]

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        """Python's imports ask this for as long as the source is open."""
        package, *inner = fullname.split(".")
        if package not in self.packages.values():
            return None
        place = "/".join(inner)
        candidates = [self.path.name] if place == self.own_name else [f"{place}/__init__.py", f"{place}.py"]
        file = next(filter(self.texts.__contains__, candidates), None)
        if inner and not file and not any(name.startswith(f"{place}/") for name in self.texts):
            return None
        origin = self.path.parent / (file or Path(place, "__init__.py"))
        spec = ModuleSpec(fullname, _Loader(fullname, origin, self, file), origin=str(origin))
        spec.has_location = bool(file)
        if origin.name == "__init__.py" and file != self.path.name:
            spec.submodule_search_locations = [str(origin.parent)]
        return spec

    @contextmanager
    def importable(self) -> Iterator[None]:
        """Let libraries such as pickle import from the folder by plain names, for the block alone."""
        finder, known, searched = _PlainNames(str(self.path.parent)), set(sys.modules), Counter(sys.path)
        sys.meta_path.insert(sys.meta_path.index(PathFinder), finder)
        try:
            yield
        finally:
            sys.meta_path.remove(finder)
            # The user's code may have added folders to the path.
            own = {self.path.parent, *(Path(each).resolve() for each in Counter(sys.path) - searched)}
            for name in [name for name in sys.modules.keys() - known if not PACKAGE_NAME.match(name)]:
                file = vars(sys.modules[name]).get("__file__") if isinstance(sys.modules[name], ModuleType) else None
                if file and file.endswith(".py") and not is_library(file) and own & {*Path(file).resolve().parents}:
                    del sys.modules[name]


def close_sources() -> None:
    """So that each study of a notebook runs the files again, and they see today's surroundings."""
    for source in [each for each in sys.meta_path if isinstance(each, Source)]:
        source.close()


def _unique_name(*content: object) -> str:
    """A name that keeps modules apart in `sys.modules`. It is no part of a run's key, which `fingerprint` makes."""
    return hashlib.sha256(ascii(content).encode()).hexdigest()[:16]


class _Module(ModuleType):
    def __reduce__(self) -> tuple[Any, ...]:
        return vars(self)[SOURCE_NAME].module, (self.__name__,)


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
            tree = _Redirection(source.packages).visit(ast.parse(source.texts[self._file], self.path))
            exec(compile(ast.fix_missing_locations(tree), self.path, "exec", dont_inherit=True), vars(module))


def _imported_neighbours(text: bytes, folder: Path) -> dict[str, list[Path]]:
    """The files of each module or package in `folder` that the text imports. An installed one of that name wins."""
    try:
        nodes = list(ast.walk(ast.parse(text)))
    except (SyntaxError, ValueError):  # Loading the file will report that.
        return {}
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    for node in (node for node in nodes if isinstance(node, ast.ImportFrom)):
        names += [node.module] if node.module else [alias.name for alias in node.names]
    if any(_imports_by_value(node) or getattr(node, "id", None) == "__import__" for node in nodes):
        # It could name any of them.
        names += [path.relative_to(folder).parts[0] for path in (*folder.glob("*.py"), *folder.glob("*/*.py"))]
    found = {}
    for name in sorted({name.partition(".")[0] for name in names} - {""}):
        files = [path for path in (folder / f"{name}.py", *sorted((folder / name).glob("**/*.py"))) if path.is_file()]
        if files and not _is_installed(name):
            found[name] = files
    return found


class _PlainNames(MetaPathFinder):
    """Finds the modules of a folder on disk. An installed one of that name wins."""

    def __init__(self, folder: str) -> None:
        self._folder = folder

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if path is not None or not PathFinder.find_spec(fullname, [self._folder]):
            return None
        installed = [each for each in sys.path if is_library(str(each))]
        return PathFinder.find_spec(fullname, [*installed, self._folder, *sys.path])


class _Redirection(ast.NodeTransformer):
    """Makes a text import each of its neighbours from that one's package."""

    def __init__(self, packages: Mapping[str, str]) -> None:
        self._packages = packages

    def visit_Import(self, node: ast.Import) -> list[ast.stmt]:
        aliases = []
        for alias in node.names:
            first = alias.name.partition(".")[0]
            if not (package := self._packages.get(first)):
                aliases.append(alias)
                continue
            aliases.append(ast.alias(f"{package}.{alias.name}", alias.asname or first))
            if not alias.asname:  # `import a.b` binds a.
                aliases.append(ast.alias(f"{package}.{first}", first))
        return [node] if aliases == node.names else self._after_opening(node, ast.Import(aliases))

    def visit_ImportFrom(self, node: ast.ImportFrom) -> list[ast.stmt]:
        if node.level:
            return self._after_opening(node, node)
        if package := self._packages.get(str(node.module).partition(".")[0]):
            return self._after_opening(node, ast.ImportFrom(f"{package}.{node.module}", node.names, 0))
        return [node]

    def visit_Call(self, node: ast.Call) -> ast.Call:
        self.generic_visit(node)
        if _imports_by_value(node):
            node.args[0] = _source_call("full_name", node.args[0])
        return node

    def _after_opening(self, original: ast.stmt, statement: ast.stmt) -> list[ast.stmt]:
        """A function may be called in a process that has not opened its source yet."""
        return [ast.copy_location(each, original) for each in (ast.Expr(_source_call("open")), statement)]


def _source_call(method: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Attribute(ast.Name(SOURCE_NAME, ast.Load()), method, ast.Load()), list(arguments), [])


def _imports_by_value(node: ast.AST) -> bool:
    if not (isinstance(node, ast.Call) and node.args) or isinstance(node.args[0], ast.Starred):
        return False
    return "import_module" in (getattr(node.func, "id", None), getattr(node.func, "attr", None))


def _is_installed(name: str) -> bool:
    with suppress(ImportError, ValueError):
        if spec := find_spec(name):
            places = [spec.origin] if spec.origin else spec.submodule_search_locations or ()
            return name in sys.stdlib_module_names or any(map(is_library, places))
    return False
