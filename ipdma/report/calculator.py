"""A saved model as the HTML report's calculator needs it: fields to fill in, and expressions as trees."""

import ast
import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from ipdma.data.cells import NO, YES, code_key
from ipdma.data.coding import Formula
from ipdma.data.date_spelling import read_dates
from ipdma.data.derivation import Derivation
from ipdma.data.harmonise import is_limit
from ipdma.data.model_file import SavedModel
from ipdma.data.spelling import as_number
from ipdma.data.variable import Variable
from ipdma.params.expression import constant_text, parse

ANY_OTHER = "Any other"


def calculator_plan(model: SavedModel) -> dict[str, Any]:
    """What `calculator.js` reads beside the model itself. Every spelling of a value is settled here."""
    derivations, variables = model.derivations, {variable.name: variable for variable in model.predictors}
    names = derivations.behind(model.coding.columns)
    texts = [factor.text for factor in model.coding.factors if isinstance(factor, Formula)]
    texts += filter(None, (derivations[name].derive for name in names))
    read = {other for name in names for other in derivations[name].inputs}
    return {
        "fields": [
            _field(name, derivations[name], variables.get(name), name in read)
            for name in derivations.entered(model.coding.columns)
        ],
        "columns": [_column(name, derivations[name], variables.get(name)) for name in names],
        "missing": [code_key(code) for code in derivations.missing_codes],
        "trees": [[text, _Tree(text).root] for text in dict.fromkeys(texts)],
        "yes": YES,
        "no": NO,
    }


def _cell(value: str, label: str | None = None) -> dict[str, Any]:
    """A value: its number if it is one, and each spelling that it matches."""
    number = as_number(value)
    keys = list(dict.fromkeys(map(code_key, [value, label or value])))
    return {"number": None if math.isnan(number) else number, "keys": keys}


def _level(variable: Variable | None, value: str, label: str | None = None) -> dict[str, Any]:
    """A code that must be spelt exactly is no number."""
    if variable and variable.as_written:
        return {"number": None, "keys": [variable.key(value)]}
    return _cell(value, label)


def _constant(text: str) -> dict[str, Any]:
    """A date is its days since 1970, as in a date field."""
    days = read_dates([text]).either[0]
    return _cell(text) if math.isnan(days) else _cell(text) | {"number": days}


def _field(name: str, own: Derivation, variable: Variable | None, is_read: bool) -> dict[str, Any]:
    label, unit = (variable.label, variable.unit) if variable else (own.label or name, own.unit)
    choices = own.choices
    if variable and variable.levels and not own.converts:
        listed = {code_key(text) for pair in choices.items() for text in pair}
        choices = choices | {level: level for level in variable.levels if code_key(level) not in listed}
    options = [
        {"value": value, "text": _choice_text(value, text, own), "cell": _level(variable, value, text)}
        for value, text in choices.items()
    ]
    has_words = any(math.isnan(as_number(value)) for value in choices)
    is_mapped = any(own.map.values()) and not own.derive
    if variable and variable.other and not own.derive:
        if not any(variable.other in (value, text, own.map.get(value)) for value, text in choices.items()):
            options.append(
                {"value": variable.other, "text": variable.other, "cell": _level(variable, variable.other)}
            )
    elif is_read and has_words and not is_mapped and (own.derive or not (own.levels or variable)):
        options.append({"value": ANY_OTHER, "text": ANY_OTHER, "cell": _cell(ANY_OTHER)})
    changes_numbers = not options and (own.derive or own.factor)
    changes_unit = changes_numbers and not is_limit(name, own)
    result = f", to get {unit}" if unit and changes_unit else ""
    hint = f"Enter {own.source or name} as recorded. The model {_without_source(own).description}{result}."
    return {
        "name": name,
        "label": f"{label} ({unit})" if unit and not changes_unit else label,
        "hint": hint if changes_numbers else "",
        "range": None if changes_numbers else (variable.range if variable else own.range),
        "options": options,
        "is_date": own.is_date,
    }


def _without_source(own: Derivation) -> Derivation:
    return own.model_copy(update={"source": None})


def _choice_text(value: str, label: str, own: Derivation) -> str:
    """A code goes by the name that the model gives it."""
    target = None if own.derive else own.map.get(value)
    if not target or not math.isnan(as_number(target)):
        return label
    is_shared = list(own.map.values()).count(target) > 1 and code_key(label) != code_key(target)
    return f"{label} ({target})" if is_shared else target


def _column(name: str, own: Derivation, variable: Variable | None) -> dict[str, Any]:
    return {
        "name": name,
        "label": variable.label if variable else own.label or name,
        "unit": variable.unit if variable else own.unit,
        "derive": own.derive,
        "missing": [code_key(code) for code in own.missing_codes],
        "map": [[code_key(code), target and _cell(target)] for code, target in own.map.items()],
        "factor": own.factor,
        "range": variable.range if variable else own.range,
        "out_of_range": own.out_of_range,
        "levels": [[level, _level(variable, level)] for level in variable.levels] if variable else [],
        "other": variable.other if variable else None,
        "usual_range": variable.usual_range if variable else None,
        "is_shown": bool(variable and (own.derive or own.factor)),
    }


class _Tree:
    """An expression as nested lists, each an operation and its operands."""

    def __init__(self, text: str) -> None:
        self._parsed = parse(text)
        self.root = self._node(self._parsed.tree)

    def _node(self, node: ast.expr) -> list[Any]:
        match node:
            case ast.Name(id=name):
                return ["column", self._parsed.names[int(name[1:])]]
            case ast.Constant():
                return ["value", _constant(constant_text(node))]
            case ast.UnaryOp(op=sign, operand=operand):
                return self._call(type(sign).__name__, [operand])
            case ast.BinOp(op=sign, left=left, right=right):
                return self._call(type(sign).__name__, [left, right])
            case ast.BoolOp(op=sign, values=operands):
                return self._call(type(sign).__name__, operands)
            case ast.Compare(left=left, ops=signs, comparators=others):
                pairs = zip(signs, pairwise([left, *others]), strict=True)
                return ["And", *(self._comparison(sign, *pair) for sign, pair in pairs)]
            case ast.Call(func=ast.Name(id=function), args=arguments):
                return self._call(function, arguments)
        raise AssertionError(f"the grammar let {ast.dump(node)} through")

    def _call(self, operation: str, operands: Sequence[ast.expr]) -> list[Any]:
        return [operation, *map(self._node, operands)]

    def _comparison(self, sign: ast.cmpop, left: ast.expr, right: ast.expr) -> list[Any]:
        if not isinstance(sign, ast.Eq | ast.NotEq | ast.In | ast.NotIn):
            return self._call(type(sign).__name__, [left, right])
        choices = right.elts if isinstance(right, ast.List | ast.Tuple) else [right]
        equal = ["Or", *(self._call("Eq", [left, choice]) for choice in choices)]
        return ["Not", equal] if isinstance(sign, ast.NotEq | ast.NotIn) else equal
