"""Reading and writing YAML 1.2, within limits."""

import io
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from ruamel.yaml import YAML, AliasEvent, CollectionStartEvent, MappingNode, Node, ScalarEvent, SequenceNode
from ruamel.yaml.composer import Composer
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from simfl import limits
from simfl.errors import InputError

KeyPath = tuple[str, ...]
"""The keys that lead to a value, with list positions as text."""


class ParsedYaml(NamedTuple):
    content: Any
    lines: dict[KeyPath, int]
    """The line of each key."""


def parse_yaml(text: str, origin: str) -> ParsedYaml:
    yaml = _yaml()
    yaml.Composer = _BoundedComposer
    try:
        content = yaml.load(with_plain_spaces(text))
        return ParsedYaml(content=content, lines=dict(_lines(yaml.composer.root, ())))
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        problem = str(error.problem).partition(" with value")[0]
        if "\\t" in problem:
            problem = "a tab. YAML cannot tell how deep that is, so indent with spaces"
        elif error.context and error.context_mark and error.context_mark.line != mark.line:
            problem += f" ({error.context} from line {error.context_mark.line + 1})"
        raise InputError(f"{origin}, line {mark.line + 1}: {problem}.") from None
    except InputError as error:
        raise InputError(f"{origin}, line {yaml.composer.line}: {error}") from None
    except (YAMLError, ValueError, TypeError, LookupError, AssertionError) as error:
        raise InputError(f"{origin} is not valid YAML: {error}") from None


def format_yaml(content: Any) -> str:
    yaml, text = _yaml(), io.StringIO()
    yaml.default_flow_style = False
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.width = 4096
    yaml.dump(content, text)
    return text.getvalue()


def with_plain_spaces(text: str) -> str:
    """Text from a web page has no-break spaces. A tab is a space too, except where it indents."""
    text = re.sub("[\u200b\ufeff]", "", re.sub("[\xa0\u202f]", " ", text))
    lines = (re.split(r"(?=\S)", line.rstrip(" \t"), maxsplit=1) for line in text.split("\n"))
    return "\n".join(indent + "".join(rest).replace("\t", " ") for indent, *rest in lines)


def _yaml() -> YAML:
    return YAML(typ="safe", pure=True)  # The C parser knows YAML 1.1 only, where 1e-3 is text.


class _BoundedComposer(Composer):
    """Checks each node as it is parsed, before aliases can multiply anything, and keeps the tree for its lines."""

    def __init__(self, loader: YAML | None = None) -> None:
        super().__init__(loader)
        self.root: Node | None = None
        self.line = 1
        self._levels = 0
        self._value_count = 0
        self._value_counts: dict[Node, int] = {}

    def compose_node(self, parent: Node | None, index: Any) -> Any:
        event, count_before = self.parser.peek_event(), self._value_count
        self.line = event.start_mark.line + 1
        if isinstance(event, ScalarEvent) and (match := re.fullmatch(r"([1-9]\d{0,2})\.000", event.value)):
            raise InputError(f"{event.value} could mean two things. Write {match[1]} or {match[1]}000.")
        self._levels += isinstance(event, CollectionStartEvent)
        limits.check("too deeply nested. Its levels", self._levels, limits.YAML_DEPTH)
        node = self.root = super().compose_node(parent, index)  # The root is the last to be finished.
        self._levels -= isinstance(event, CollectionStartEvent)
        if not isinstance(event, AliasEvent):
            self._value_counts[node] = self._value_count - count_before + 1
        elif node not in self._value_counts:
            raise InputError(f"the alias *{event.anchor} is inside its own anchor.")
        self._value_count = count_before + self._value_counts[node]
        limits.check("too many values, with the aliases written out", self._value_count, limits.YAML_VALUES)
        return node


def _lines(node: Node | None, keys: KeyPath) -> Iterator[tuple[KeyPath, int]]:
    """The line of each key below `node`. Aliases may lead past the limit on depth, and are not followed there."""
    children = {}
    if isinstance(node, MappingNode):
        children = {str(key.value): (key, value) for key, value in node.value}
    elif isinstance(node, SequenceNode):
        children = {str(index): (item, item) for index, item in enumerate(node.value)}
    for key, (start, child) in children.items():
        yield (*keys, key), start.start_mark.line + 1
        if len(keys) < limits.YAML_DEPTH:
            yield from _lines(child, (*keys, key))
