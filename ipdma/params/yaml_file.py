"""One YAML file as plain values, read as its author meant it."""

import re
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from ipdma.errors import DataError, ParamsError
from ipdma.params import limits
from ipdma.params.section import Inherited, Written
from ipdma.params.text import read_text, visible

Key = tuple[str | int, ...]

_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
# A leading zero makes a code, such as centre 007. It stays text unless its key needs a number.
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,17})")
_FLOAT = re.compile(r"[-+]?((0|[1-9][0-9]{0,17})(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,2})?")
_TOO_DEEP = f"is nested more than {limits.PARAMS_NESTING} levels deep, which is the limit."


class YamlFile:
    """`content` holds the values, `places` each key's line, and `problems` the keys given twice."""

    def __init__(self, path: Path, *, inherited: bool = False) -> None:
        self.path, self._inherited, self._values = path, inherited, 0
        self.places: dict[Key, str] = {}
        self.problems: list[str] = []
        self._source = self._text()
        root = self._compose(self._source)
        if not isinstance(root, MappingNode):
            raise ParamsError(f"{path.name} holds no settings. It needs lines such as `study: centre`.")
        self.content: dict[str, Any] = self._value(root, ())

    def _text(self) -> str:
        try:
            if self.path.stat().st_size > limits.PARAMS_BYTES:
                raise ParamsError(
                    f"{self.path.name} is over {limits.PARAMS_BYTES:,} bytes, the limit for a params file."
                )
            text = read_text(self.path).replace("\xa0", " ")
        except OSError as error:
            raise ParamsError(f"Cannot read the params file {self.path}: {error.strerror}.") from error
        except DataError as error:
            raise ParamsError(str(error)) from error
        # Parsing is slow, so the values are first counted roughly.
        self._check_size(text.count("\n") + text.count(","), "lines and items")
        tab = re.search(r"^ *\t[ \t]*[^\s#]", text, re.MULTILINE)
        if tab and re.search(r"^\t* +\t*[^\s#]", text, re.MULTILINE):
            line = text.count("\n", 0, tab.start()) + 1
            raise ParamsError(
                f"{self.path.name}, line {line}: this line is indented with a tab and others with spaces. "
                "Use spaces throughout."
            )
        return text.replace("\t", "  ")

    def _compose(self, text: str) -> Node | None:
        yaml = YAML(typ="safe", pure=True)
        # YAML allows an anchor to be defined again.
        yaml.composer.warn_double_anchors = False
        try:
            return yaml.compose(text)
        except RecursionError:
            raise ParamsError(f"{self.path.name} {_TOO_DEEP}") from None
        except MarkedYAMLError as error:
            number = min((error.context_mark or error.problem_mark).line, text.count("\n"))
            if error.context and "block" in error.context:
                number = error.problem_mark.line
            line = text.split("\n")[number].strip()[:80]
            raise ParamsError(
                f"{self.path.name}, line {number + 1}, is not valid YAML ({error.problem}): {line}\nCheck "
                "the indentation and brackets, and put 'single quotes' around text that holds : # or \\."
            ) from error
        except (YAMLError, ValueError, AssertionError) as error:
            raise ParamsError(f"{self.path.name} is not valid YAML: {error}") from error

    def _check_size(self, count: int, what: str) -> None:
        if count > limits.PARAMS_VALUES:
            raise ParamsError(
                f"{self.path.name} holds over {limits.PARAMS_VALUES:,} {what}, which is the limit."
            )

    def _place(self, node: Node) -> str:
        return f"{self.path.name}, line {node.start_mark.line + 1}"

    def _value(self, node: Node, key: Key) -> Any:
        self._values += 1
        if len(key) > limits.PARAMS_NESTING:
            raise ParamsError(f"{self.path.name} {_TOO_DEEP}")
        self._check_size(self._values, "values with its aliases written out")
        if not re.fullmatch(r"tag:yaml\.org,2002:\w+", str(node.tag)):
            raise ParamsError(f"{self._place(node)}: put quotes around text that starts with `!`.")
        if isinstance(node, ScalarNode):
            return self._scalar(node)
        if isinstance(node, MappingNode):
            return self._mapping(node, key)
        self.places |= {(*key, position): self._place(item) for position, item in enumerate(node.value)}
        return [self._value(item, (*key, position)) for position, item in enumerate(node.value)]

    def _mapping(self, node: MappingNode, key: Key) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for name_node, value_node in node.value:
            if not isinstance(name_node, ScalarNode):
                raise ParamsError(f"{self._place(name_node)}: a key must be plain text. Put it in quotes.")
            name = visible(name_node.value).strip()
            value = self._value(value_node, (*key, name))
            parts = value if isinstance(value, list) else [value]
            if name == "<<" and all(isinstance(part, dict) for part in parts):
                for part in parts:
                    merged = part | merged
                continue
            if key[-1:] in [("map",), ("facts",)] and self._lacks_a_colon(name_node):
                self.problems.append(
                    f"{self._place(name_node)}: `{name}` has no value. Put a space after each colon, and "
                    "quotes around text with a comma."
                )
            if name in own:
                self.problems.append(f"{self._place(name_node)}: `{name}` is given twice. Keep one.")
            own[name], self.places[(*key, name)] = value, self._place(name_node)
        return merged | own

    def _lacks_a_colon(self, name: Node) -> bool:
        """YAML takes `{1:Male}`, and the last word of `{1: Asian, other}`, for a key with an empty value."""
        return not re.compile(r"\s*:").match(self._source, name.end_mark.index)

    def _scalar(self, node: ScalarNode) -> Any:
        text = visible(node.value)
        if not node.style:
            if text.lower() in _WORDS:
                return _WORDS[text.lower()]
            if _INTEGER.fullmatch(text):
                return int(text)
            if _FLOAT.fullmatch(text):
                number = Written(text)
                number.text = text
                return number
        if self._inherited:
            text = Inherited(text)
            text.folder = self.path.parent
        return text
