"""The imports of a user's file: which of the modules beside it they name, and how they are made to reach those."""

import ast
import re
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

from simfl.errors import is_library

PACKAGE_NAME = re.compile(r"simfl_user_[0-9a-f]{16}")
"""Of the packages that hold users' modules."""
SOURCE_NAME = "__simfl_source__"
"""The global by which a rewritten module knows its `Source`. It goes wherever the module's functions are pickled."""


def imported_neighbours(text: bytes, folder: Path) -> dict[str, list[Path]]:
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


def redirected(text: bytes, file: Path, packages: Mapping[str, str]) -> ast.Module:
    """The text's syntax tree, with each of those neighbours imported from its package."""
    tree: ast.Module = _Redirection(packages).visit(ast.parse(text, file))
    return ast.fix_missing_locations(tree)


@contextmanager
def importing_from(folder: Path) -> Iterator[None]:
    """Find the folder's modules by their plain names, and then forget them, since another folder's may be the next."""
    finder, known, searched = _PlainNames(str(folder)), set(sys.modules), Counter(sys.path)
    sys.meta_path.insert(sys.meta_path.index(PathFinder), finder)
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
        # The user's code may have added folders to the path.
        own = {folder, *(Path(each).resolve() for each in Counter(sys.path) - searched)}
        for name in [name for name in sys.modules.keys() - known if not PACKAGE_NAME.match(name)]:
            file = vars(sys.modules[name]).get("__file__") if isinstance(sys.modules[name], ModuleType) else None
            if file and file.endswith(".py") and not is_library(file) and own & {*Path(file).resolve().parents}:
                del sys.modules[name]


class _PlainNames(MetaPathFinder):
    def __init__(self, folder: str) -> None:
        self._folder = folder

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if path is not None or not PathFinder.find_spec(fullname, [self._folder]):
            return None
        installed = [each for each in sys.path if is_library(str(each))]
        return PathFinder.find_spec(fullname, [*installed, self._folder, *sys.path])


class _Redirection(ast.NodeTransformer):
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
