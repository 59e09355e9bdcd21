"""The grammar of expressions: numbers, text, columns, arithmetic, comparisons and a few functions.

An expression is parsed into a tree and checked. It is never compiled or run as Python.
"""

import ast
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated

from pydantic import AfterValidator

from ipdma.params import limits
from ipdma.params.text import suggestion

ANY_NUMBER = range(2, limits.EXPRESSION_TOKENS)
ARGUMENTS = {
    **dict.fromkeys(["abs", "sqrt", "exp", "log", "log10", "floor", "missing"], range(1, 2)),
    **dict.fromkeys(["min", "max", "mean", "first"], ANY_NUMBER),
    "if_else": range(3, 4),
}
_TOKEN = re.compile(
    r"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
    |(?P<text>"[^"]*"|'[^']*'|[“‘][^”’]*[”’])
    |(?P<function>[^\W\d][\w.]*(?=\s*\())
    |(?P<name>`[^`]+`|[^\W\d][\w.]*)
    |(?P<sign>\*\*|[<>=!]=|<>|&&|\|\||[-+*/^<>=!&|(),\[\]≤≥≠×−])
    |(?P<other>\S)""",
    re.VERBOSE,
)
_SIGNS = {"^": "**", "=": "==", "<>": "!=", "≠": "!=", "≤": "<=", "≥": ">=", "×": "*", "−": "-"}
_SIGNS |= {"&": "and", "&&": "and", "|": "or", "||": "or", "!": "not"}
_KEYWORDS = ("and", "or", "not", "in", "true", "false")
_OPERATORS = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow, ast.USub, ast.UAdd, ast.Not, ast.And, ast.Or)
_COMPARISONS = (ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.In, ast.NotIn)
_NODES = (ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.Name, ast.Constant, ast.Load)


@dataclass(frozen=True)
class Parsed:
    tree: ast.expr
    names: tuple[str, ...]
    """The columns that it reads. The tree calls them _0, _1 and so on."""


def parse(text: str) -> Parsed:
    """Raises ValueError, with the reason, for anything outside the grammar."""
    tokens = list(_TOKEN.finditer(text))
    if len(tokens) > limits.EXPRESSION_TOKENS:
        raise ValueError(f"an expression may have at most {limits.EXPRESSION_TOKENS} parts")
    names: dict[str, int] = {}
    source = " ".join(_as_python(str(token.lastgroup), token[0], names) for token in tokens)
    try:
        tree = ast.parse(source, mode="eval").body
    except SyntaxError:
        tree = None
    if tree is None or not _allowed(tree):
        raise ValueError(
            f'cannot understand "{text}". Write arithmetic and comparisons, such as '
            '`age >= 18 and sex == "F"`, with backticks around a name that holds spaces'
        )
    if not names:
        raise ValueError(f'"{text}" uses no column')
    return Parsed(tree, tuple(names))


def _as_python(kind: str, token: str, names: dict[str, int]) -> str:
    if token.lower() in ("and", "or", "not", "in"):
        return token.lower()
    if kind == "number":
        return repr(min(float(token), 1e308))
    if kind == "text":
        return repr(token[1:-1])
    if kind == "sign":
        return _SIGNS.get(token, token)
    if kind == "name":
        if token.lower() in ("true", "false"):
            return repr(token.lower())
        return f"_{names.setdefault(token.strip('`'), len(names))}"
    if kind == "other":
        raise ValueError(f"an expression cannot hold `{token}`")
    if token not in ARGUMENTS:
        nearest = suggestion(token, ARGUMENTS)
        raise ValueError(f"`{token}` is not a function.{nearest} The functions are {', '.join(ARGUMENTS)}")
    return token


def _allowed(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        if not isinstance(node.func, ast.Name) or node.func.id not in ARGUMENTS or node.keywords:
            return False
        if len(node.args) not in ARGUMENTS[node.func.id]:
            raise ValueError(f"`{node.func.id}` cannot take {len(node.args)} argument(s)")
        return all(map(_allowed, node.args))
    if isinstance(node, ast.Compare) and any(isinstance(sign, ast.In | ast.NotIn) for sign in node.ops):
        choices, *further = node.comparators
        listed = choices.elts if isinstance(choices, ast.List | ast.Tuple) else []
        return bool(listed) and not further and all(map(_allowed, [node.left, *listed]))
    return isinstance(node, _NODES + _OPERATORS + _COMPARISONS) and all(
        map(_allowed, ast.iter_child_nodes(node))
    )


def constant_text(node: ast.Constant) -> str:
    """A number or a quoted text, as a value in the data would be written."""
    return f"{node.value + 0:.15g}" if isinstance(node.value, float) else str(node.value)


def compared_with(text: str, name: str) -> list[str]:
    """The values that the expression tests this column for, as "TACS" in `stroke == "TACS"`."""
    parsed, values = parse(text), []
    for node in ast.walk(parsed.tree):
        if isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Eq | ast.NotEq | ast.In | ast.NotIn):
            sides = [node.left, *node.comparators]
            sides += [item for side in sides if isinstance(side, ast.List | ast.Tuple) for item in side.elts]
            parts = [part for side in sides for part in _results(side, ("first", "if_else"))]
            if any(isinstance(part, ast.Name) and parsed.names[int(part.id[1:])] == name for part in parts):
                values += [constant_text(part) for part in parts if isinstance(part, ast.Constant)]
    return values


def equated_columns(text: str) -> set[str]:
    """The columns in a test for equality that reads more than one, as in `before == after`."""
    parsed, found = parse(text), set()
    for node in ast.walk(parsed.tree):
        if isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Eq | ast.NotEq | ast.In | ast.NotIn):
            ids = {part.id for part in ast.walk(node) if isinstance(part, ast.Name)} - ARGUMENTS.keys()
            found |= {parsed.names[int(each[1:])] for each in ids if len(ids) > 1}
    return found


def replacements(parsed: Parsed) -> list[float] | None:
    """[120] for `min(x, 120)`. None unless every result is a column as it stands or one of such numbers."""
    numbers, keeps = [], False
    for node in _results(parsed.tree, ("min", "max", "first", "if_else")):
        match node:
            case ast.Name():
                keeps = True
            case ast.Constant(value=float(number)):
                numbers.append(number)
            case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=float(number))):
                numbers.append(-number)
            case _:
                return None
    return numbers if keeps else None


def with_names(text: str, names: Mapping[str, str]) -> str:
    """The expression with other names for some of its columns."""

    def renamed(token: re.Match[str]) -> str:
        is_column = token.lastgroup == "name" and token[0].lower() not in _KEYWORDS
        old = token[0].strip("`")
        return quoted_name(names[old]) if is_column and names.get(old, old) != old else token[0]

    return _TOKEN.sub(renamed, text)


def quoted_name(name: str) -> str:
    """As an expression has to write it."""
    is_plain = re.fullmatch(r"[^\W\d][\w.]*", name) and name.lower() not in _KEYWORDS
    return name if is_plain else f"`{name}`"


def _results(node: ast.expr, choosing: tuple[str, ...]) -> Iterator[ast.expr]:
    """What these functions choose between."""
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id in choosing:
        for option in node.args[1:] if node.func.id == "if_else" else node.args:
            yield from _results(option, choosing)
    else:
        yield node


def _checked(text: str) -> str:
    parse(text)
    return text


ExpressionText = Annotated[str, AfterValidator(_checked)]
