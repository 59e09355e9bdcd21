"""Evaluate an expression over columns. A result that rests on a missing value is missing."""

import ast
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from itertools import pairwise

import numpy as np
import pandas as pd

from ipdma.data.cells import HAS_TWINS, Cells, chosen
from ipdma.data.dates import as_dates, days_between, days_since_1970, holds_dates
from ipdma.data.read import read_table
from ipdma.data.spelling import as_number
from ipdma.errors import DataError, ParamsError
from ipdma.params.expression import constant_text, parse

_NUMERIC: dict[object, Callable[..., np.ndarray]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    "abs": np.abs,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "log": np.log,
    "log10": np.log10,
    "floor": np.floor,
    "min": lambda *values: np.min(values, axis=0),
    "max": lambda *values: np.max(values, axis=0),
    "mean": lambda *values: np.mean(values, axis=0),
}
_OF_DATES = (ast.Sub, ast.Lt, ast.LtE, ast.Gt, ast.GtE, "min", "max")
_KEEP_THE_UNIT = (ast.Add, ast.Sub, ast.UAdd, ast.USub, "abs", "floor", "min", "max", "mean")
_WHAT_DATES_CAN = (
    "A date can only be subtracted from, compared with or chosen beside another, as in "
    '`(exit - entry) / 365.25` or `entry >= "2020-12-31"`.'
)


class Expression:
    def __init__(self, text: str) -> None:
        try:
            self._parsed = parse(text)
        except ValueError as error:
            raise ParamsError(f"In an expression: {error}.") from error
        self.text, self.names = text, self._parsed.names

    def evaluate(self, frame: pd.DataFrame) -> np.ndarray:
        """Numbers, or 1, 0 and NaN for a condition."""
        table = read_table(frame[[name for name in self.names if name in frame] or list(frame)])
        for name in filter(table.has_twin_codes, self.names):
            raise DataError(HAS_TWINS.format(name))
        return self.cells([table.cells(name) for name in self.names]).only_numbers()

    def cells(self, inputs: Sequence[Cells]) -> Cells:
        """The result, from one column for each of `names`."""
        with np.errstate(all="ignore"):
            return _Evaluation(self.text, inputs).value(self._parsed.tree)

    def condition(self, inputs: Sequence[Cells]) -> np.ndarray:
        with np.errstate(all="ignore"):
            return _Evaluation(self.text, inputs).truth(self._parsed.tree)


class _Evaluation:
    def __init__(self, text: str, inputs: Sequence[Cells]) -> None:
        self.text, self.inputs, self.size = text, inputs, len(inputs[0].numbers)

    def value(self, node: ast.expr) -> Cells:
        match node:
            case ast.Name(id=name):
                return self.inputs[int(name[1:])]
            case ast.Constant():
                everywhere = np.ones(self.size, bool)
                return self._result(np.zeros(self.size)).recoded([(everywhere, constant_text(node))])
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return self._result(1 - self.truth(operand))
            case ast.UnaryOp(op=sign, operand=operand):
                return self._numeric(type(sign), [operand])
            case ast.BinOp(op=sign, left=left, right=right):
                return self._numeric(type(sign), [left, right])
            case ast.BoolOp(op=sign, values=operands):
                return self._result(
                    _joined([*map(self.truth, operands)], settled_by=isinstance(sign, ast.Or))
                )
            case ast.Compare(left=left, ops=signs, comparators=others):
                pairs = zip(signs, pairwise([left, *others]), strict=True)
                return self._result(
                    _joined([self._compare(sign, *pair) for sign, pair in pairs], settled_by=False)
                )
            case ast.Call(func=ast.Name(id=function), args=arguments):
                return self._call(function, arguments)
        raise AssertionError(f"the grammar let {ast.dump(node)} through")

    def truth(self, node: ast.expr) -> np.ndarray:
        cells = self.value(node)
        yes, no = cells.yes_and_no()
        if (other := ~(yes | no | cells.empty)).any():
            raise cells.error(other, "should be true or false, but is", "Compare it with a value.")
        return np.where(cells.empty, np.nan, yes)

    def _result(self, numbers: np.ndarray) -> Cells:
        return Cells.of_numbers(self.text, self.inputs[0].place, numbers)

    def _numeric(self, operation: object, nodes: Sequence[ast.expr]) -> Cells:
        operands = [*map(self.value, nodes)]
        if _has_dates(nodes, operands):
            return self._of_dates(operation, nodes, operands)
        result = self._computed(operation, [cells.only_numbers() for cells in operands])
        return replace(result, days_per_unit=_days_per_unit(operation, nodes, operands))

    def _computed(self, operation: object, operands: Sequence[np.ndarray]) -> Cells:
        result = _NUMERIC[operation](*operands)
        unknown = reduce(np.logical_or, map(np.isnan, operands)) | ~np.isfinite(result)
        return self._result(np.where(unknown, np.nan, result))

    def _of_dates(self, operation: object, nodes: Sequence[ast.expr], operands: Sequence[Cells]) -> Cells:
        if operation not in _OF_DATES:
            raise DataError(f"`{self.text}` calculates with a date. {_WHAT_DATES_CAN}")
        days = self._days(nodes, operands)
        if operation is ast.Sub:
            return replace(self._result(days_between(start=days[1], end=days[0])), days_per_unit=1)
        result = self._computed(operation, days)
        return as_dates(result.numbers, like=result) if operation in ("min", "max") else result

    def _days(self, nodes: Sequence[ast.expr], operands: Sequence[Cells]) -> list[np.ndarray]:
        """A number beside a date may be a date that has lost its format, and so its origin."""
        for node, cells in zip(nodes, operands, strict=True):
            if not (cells.empty.all() or cells.is_word.any() or _has_dates([node], [cells])):
                what = (
                    f"`{cells.name}`, which holds plain numbers" if isinstance(node, ast.Name) else "a number"
                )
                raise DataError(
                    f"`{self.text}` combines a date with {what}. {_WHAT_DATES_CAN} If the numbers stand for "
                    "dates, give their column a date format in its file."
                )
        return [*map(days_since_1970, operands)]

    def _compare(self, sign: ast.cmpop, left: ast.expr, right: ast.expr) -> np.ndarray:
        if type(sign) in _NUMERIC:
            return self._numeric(type(sign), [left, right]).numbers
        choices = right.elts if isinstance(right, ast.List | ast.Tuple) else [right]
        equal = _joined([self._equal(left, choice) for choice in choices], settled_by=True)
        return 1 - equal if isinstance(sign, ast.NotEq | ast.NotIn) else equal

    def _equal(self, left: ast.expr, right: ast.expr) -> np.ndarray:
        if isinstance(left, ast.Constant):
            left, right = right, left
        cells, other = self.value(left), self.value(right)
        if _has_dates([left], [cells]) or (
            _has_dates([right], [other]) and not isinstance(right, ast.Constant)
        ):
            ours, theirs = self._days([left, right], [cells, other])
            return np.where(cells.empty | other.empty, np.nan, days_between(ours, theirs) == 0)
        if isinstance(right, ast.Constant):
            code = constant_text(right)
            self._check_comparable(cells, code)
            return np.where(cells.empty, np.nan, cells.matches([code]))
        return np.where(cells.empty | other.empty, np.nan, cells.equals(other))

    def _check_comparable(self, cells: Cells, code: str) -> None:
        """A word never equals a number, so comparing them would be false without anyone noticing."""
        if cells.labels or (cells.is_word.any() and cells.has_bands()):
            return
        other_kind = ~np.isnan(cells.numbers) if np.isnan(as_number(code)) else cells.is_word
        if other_kind.any():
            claim = f'is compared with "{code}" in `{self.text}`, but holds'
            raise cells.error(other_kind, claim, "Give the column one coding with `map`.")

    def _call(self, function: str, arguments: list[ast.expr]) -> Cells:
        if function in _NUMERIC:
            return self._numeric(function, arguments)
        if function == "missing":
            return self._result(self.value(arguments[0]).empty.astype(float))
        if function == "if_else":
            condition, options = self.truth(arguments[0]), self._options(arguments[1:])
            return self._chosen(options, (condition == 0).astype(int)).without(np.isnan(condition))
        options = self._options(arguments)
        return self._chosen(options, np.argmin([option.empty for option in options], axis=0))

    def _options(self, nodes: Sequence[ast.expr]) -> list[Cells]:
        """Dates are put in one spelling, since each column has its own order of day and month."""
        options = [*map(self.value, nodes)]
        if not _has_dates(nodes, options):
            return options
        return [as_dates(days, like=options[0]) for days in self._days(nodes, options)]

    def _chosen(self, options: Sequence[Cells], choice: np.ndarray) -> Cells:
        return replace(chosen(self.text, options, choice), days_per_unit=_common_unit(options))


def _is_number(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and not np.isnan(as_number(constant_text(node)))


def _has_dates(nodes: Sequence[ast.expr], operands: Sequence[Cells]) -> bool:
    """A number in the expression is never a date, nor is a stray date among a column's numbers."""
    return any(
        holds_dates(cells) and not _is_number(node) and not cells.has_stray_words()
        for node, cells in zip(nodes, operands, strict=True)
    )


def _common_unit(operands: Sequence[Cells]) -> float | None:
    known = {cells.days_per_unit for cells in operands} - {None}
    return known.pop() if len(known) == 1 else None


def _days_per_unit(operation: object, nodes: Sequence[ast.expr], operands: Sequence[Cells]) -> float | None:
    """The unit of a time between dates, through the arithmetic that leaves it one."""
    unit = _common_unit(operands)
    if unit is None or operation in _KEEP_THE_UNIT:
        return unit
    left, right = (cells.numbers[0] for cells in (operands[0], operands[-1]))
    if operation is ast.Div and _is_number(nodes[1]):
        return unit * right
    if operation is ast.Mult and any(map(_is_number, nodes)):
        return unit / (left if _is_number(nodes[0]) else right)
    return None


def _joined(conditions: list[np.ndarray], *, settled_by: bool) -> np.ndarray:
    """`or` is settled by one true condition and `and` by one false, even if the others are missing."""
    stacked = np.array(conditions)
    otherwise = np.where(np.isnan(stacked).any(axis=0), np.nan, not settled_by)
    return np.where((stacked == settled_by).any(axis=0), settled_by, otherwise)
