"""Evaluate an expression over columns. A result that rests on a missing value is missing."""

import ast
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import pairwise

import numpy as np
import pandas as pd

from ipdma.data.cells import Cells, chosen
from ipdma.data.read import read_table
from ipdma.data.spelling import as_number
from ipdma.errors import ParamsError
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
        operands = [self.value(node).only_numbers() for node in nodes]
        result = _NUMERIC[operation](*operands)
        unknown = reduce(np.logical_or, map(np.isnan, operands)) | ~np.isfinite(result)
        return self._result(np.where(unknown, np.nan, result))

    def _compare(self, sign: ast.cmpop, left: ast.expr, right: ast.expr) -> np.ndarray:
        if type(sign) in _NUMERIC:
            return self._numeric(type(sign), [left, right]).numbers
        choices = right.elts if isinstance(right, ast.List | ast.Tuple) else [right]
        equal = _joined([self._equal(left, choice) for choice in choices], settled_by=True)
        return 1 - equal if isinstance(sign, ast.NotEq | ast.NotIn) else equal

    def _equal(self, left: ast.expr, right: ast.expr) -> np.ndarray:
        if isinstance(left, ast.Constant):
            left, right = right, left
        cells = self.value(left)
        if isinstance(right, ast.Constant):
            code = constant_text(right)
            self._check_comparable(cells, code)
            return np.where(cells.empty, np.nan, cells.matches([code]))
        other = self.value(right)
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
            condition, options = self.truth(arguments[0]), [*map(self.value, arguments[1:])]
            return chosen(self.text, options, (condition == 0).astype(int)).without(np.isnan(condition))
        options = [*map(self.value, arguments)]
        return chosen(self.text, options, np.argmin([option.empty for option in options], axis=0))


def _joined(conditions: list[np.ndarray], *, settled_by: bool) -> np.ndarray:
    """`or` is settled by one true condition and `and` by one false, even if the others are missing."""
    stacked = np.array(conditions)
    otherwise = np.where(np.isnan(stacked).any(axis=0), np.nan, not settled_by)
    return np.where((stacked == settled_by).any(axis=0), settled_by, otherwise)
