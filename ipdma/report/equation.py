"""A saved model in print: how each term is coded, and the equation in full."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ipdma.data.coding import Factor, Formula, Linear, Score, Spline, Term, Threshold
from ipdma.data.derivation import Derivations
from ipdma.data.equation import Equation
from ipdma.data.model_file import SavedModel
from ipdma.report.blocks import Table, Text, Verbatim
from ipdma.report.kinds import risk_meaning
from ipdma.report.tables import sentences


def equation_name(saved: SavedModel, equation: Equation) -> str:
    """What sets this equation apart from the model's others, if it has others."""
    several_horizons = len({one.horizon for one in saved.equations}) > 1
    parts = [
        equation.group if saved.group_by else "",
        saved.endpoint.at_horizon(equation.horizon).when.strip() if several_horizons else "",
    ]
    return ", ".join(filter(None, parts))


def coding_table(saved: SavedModel, name: str) -> Table | Text:
    if not saved.terms:
        return Text("The model has no predictor, so it gives everyone the same risk.", covers=["coding"])
    data = pd.DataFrame(
        [(term.name, term.label, _definition(term), term.centre) for term in saved.terms],
        columns=["term", "label", "definition", "centre"],
    )
    lines = [derivation_lines(saved.derivations, term.columns) for term in saved.terms]
    data["derivation"] = ["; ".join(own.values()) for own in lines]
    values, said = [], set[str]()
    for definition, own in zip(data["definition"], lines, strict=True):
        new = [line for column, line in own.items() if column not in said]
        if new and definition in own:
            values.append("; ".join(new))
        else:
            values.append(f"{definition}, where {'; '.join(new)}" if new else definition)
        said |= set(own)
    shown = pd.DataFrame(
        {
            "Term": data["label"],
            "Name": data["term"],
            "Value": values,
            "Centre": list(map(_figures, data["centre"], decimals_beside(saved))),
        }
    )
    is_centred = data["centre"].any()
    shown = shown if is_centred else shown.drop(columns="Centre")
    has_spline = any(isinstance(factor, Spline) for term in saved.terms for factor in term.factors)
    note = sentences(
        _how_to_read(saved),
        is_centred and "Each term’s centre is subtracted before it is multiplied by its coefficient.",
        any(_symbol(term).startswith("value(") for term in saved.terms)
        and "In the equation, value(name) stands for that row’s value.",
        has_spline
        and "With knots t₁ to tₖ, spline part j of x is [(x − tⱼ)₊³ − (x − tₖ₋₁)₊³ (tₖ − tⱼ)/(tₖ − tₖ₋₁) + "
        "(x − tₖ)₊³ (tₖ₋₁ − tⱼ)/(tₖ − tₖ₋₁)] / (tₖ − t₁)², where (u)₊ is u if positive and 0 otherwise.",
    )
    return Table(name, "How the predictors are coded.", data, shown, note, covers=["coding", "predictors"])


def equation_text(saved: SavedModel) -> list[Text | Verbatim]:
    blocks: list[Text | Verbatim] = []
    if lines_before := derivation_lines(saved.derivations, saved.coding.columns):
        lead = sentences(
            "A patient’s raw values first go through these steps, in this order.", _how_to_read(saved)
        )
        blocks += [Text(lead), Verbatim("\n".join(lines_before.values()), covers=["coding"])]
    risk = saved.endpoint.risk_formula
    for equation in saved.equations:
        group = f" where “{saved.group_by}” is {equation.group}" if saved.group_by else ""
        which, main = (
            f"the risk{saved.endpoint.at_horizon(equation.horizon).when}{group}",
            saved.equation(equation.group),
        )
        intercept = _figures(equation.coefficients[0])
        if equation is not main and equation.coefficients[1:] == main.coefficients[1:]:
            blocks.append(Text(f"For {which}, the equation’s first number is {intercept}."))
            continue
        lines = [f"LP   = {intercept}"]
        terms = zip(saved.terms, equation.coefficients[1:], decimals_beside(saved), strict=True)
        for term, coefficient, decimals in terms:
            symbol = _symbol(term)
            centred = f"({symbol} {_signed(-term.centre, decimals)})" if term.centre else symbol
            lines.append(f"       {_signed(coefficient, _decimals(term.centre))} × {centred}")
        blocks.append(Text(f"The linear predictor (LP) and {which} are:"))
        blocks.append(Verbatim("\n".join([*lines, f"risk = {risk}"]), covers=["model"]))
    if limits := _limits_of_use(saved):
        blocks.append(Text(limits, covers=["usage"]))
    return blocks


def derivation_lines(derivations: Derivations, columns: Sequence[str]) -> dict[str, str]:
    """ "sysbp = min(sysbp, 120)" for each column behind these that is not used as it was recorded."""
    lines = {}
    for name in derivations.behind(columns):
        own = derivations[name]
        value = own.derive or own.source or f"raw {name}"
        if recodings := [f"{code} → {target}" for code, target in own.map.items() if target]:
            value += f" recoded ({', '.join(recodings)})"
        if own.factor:
            value = f"{f'({value})' if own.derive or recodings else value} × {own.factor:.10g}"
        if own.converts:
            lines[name] = f"{name} = {value}"
    return lines


def derivation_note(derivations: Derivations, columns: Sequence[str]) -> str:
    """For a table of coefficients that no equation follows."""
    lines = derivation_lines(derivations, columns)
    return f"From raw values, {'; '.join(lines.values())}." if lines else ""


def range_text(low: float, high: float, unit: str | None = None) -> str:
    """ "15 to 95 years"."""
    return f"{low:,.15g} to {high:,.15g}".replace("-", "−") + (f" {unit}" if unit else "")


def _how_to_read(saved: SavedModel) -> str:
    derived = [(name, own) for name, own in saved.derivations.columns.items() if own.derive]
    return sentences(
        any(name in own.inputs for name, own in derived)
        and "Where a name is on both sides of “=”, the one on the right is the raw value.",
        any("log(" in str(own.derive) for _, own in derived) and "Here log is the natural logarithm.",
        any(own.is_date for own in saved.derivations.columns.values())
        and "One date minus another is the number of days between them.",
    )


def _limits_of_use(saved: SavedModel) -> str:
    after = ", after those steps" if derivation_lines(saved.derivations, saved.coding.columns) else ""
    ranges = [
        f"{one.label}, {range_text(*one.usual_range, one.unit)}"
        for one in saved.predictors
        if one.usual_range
    ]
    return sentences(
        risk_meaning(saved.endpoint),
        any(saved.earlier(equation) for equation in saved.equations)
        and "A risk cannot fall with time, so if an earlier horizon’s equation gives a higher one, use that.",
        ranges
        and f"The model is for values in {'these rounded ranges' if ranges[1:] else 'this rounded range'}"
        f"{after}: {'; '.join(ranges)}. Beyond that a risk is an extrapolation, and the software marks it.",
        *(
            f"A category of {one.label} that is not named here counts as {one.other}."
            for one in saved.predictors
            if one.other and not saved.derivations[one.name].derive
        ),
    )


def decimals_beside(saved: SavedModel) -> list[int]:
    """For each term, those that its value needs before it is multiplied by its coefficient."""
    largest = np.abs([equation.coefficients[1:] for equation in saved.equations]).max(axis=0)
    return list(map(_decimals, largest))


def _decimals(multiplier: float) -> int:
    """So many that rounding moves a product with this by under 0.002."""
    return 3 + round(math.log10(max(abs(multiplier), 1)))


def _figures(value: float, decimals: int = 0) -> str:
    """Enough figures that a risk worked out by hand agrees with the saved model's to the printed digit."""
    leading = math.floor(math.log10(abs(value))) if value else 0
    written = (
        f"{value:z.{max(4, decimals)}f}" if leading >= -1 else f"{value:#.{max(4, decimals + leading + 1)}g}"
    )
    return written.replace("-", "−")


def _signed(value: float, decimals: int) -> str:
    return f"{'−' if value < 0 else '+'} {_figures(abs(value), decimals)}"


def _symbol(term: Term) -> str:
    """A column's name alone must never stand for a value that was scaled, scored or transformed."""
    factor, *others = term.factors
    if isinstance(factor, Linear) and not others:
        return _factor_definition(factor)
    as_it_stands = isinstance(factor, Score) and all(
        f"{score:g}" == level for level, score in factor.scores.items()
    )
    return term.name if as_it_stands and not others else f"value({term.name})"


def _definition(term: Term) -> str:
    parts = [_factor_definition(factor) for factor in term.factors]
    return parts[0] if len(parts) == 1 else " × ".join(f"({part})" for part in parts)


def _factor_definition(factor: Factor) -> str:
    if isinstance(factor, Score):
        ones = [level for level, score in factor.scores.items() if score == 1]
        if len(ones) == 1 and set(factor.scores.values()) == {0, 1}:
            return f"1 if {factor.column} is {ones[0]}, else 0"
        return f"{factor.column}: " + "; ".join(
            f"{level} → {score:g}" for level, score in factor.scores.items()
        )
    if isinstance(factor, Formula):
        return factor.text
    if isinstance(factor, Threshold):
        pairs = zip(factor.points, factor.parts, strict=True)
        total = " + ".join(f"{points:g} × ({_factor_definition(part)})" for points, part in pairs)
        return f"1 if {total} is at least {factor.at_least:g}, else 0"
    per = f" / {factor.per:.10g}" if factor.per != 1 else ""
    if isinstance(factor, Linear):
        return factor.column + per
    if isinstance(factor, Spline):
        knots = ", ".join(f"{knot:.15g}" for knot in factor.knots)
        return f"(spline part {factor.index + 1} of {factor.column}, knots {knots}){per}"
    shifted = f"({factor.column} + {factor.shift:.15g})" if factor.shift else factor.column
    parts = [f"({shifted}{per})^{factor.power:g}"] if factor.power else []
    if factor.log_power:
        exponent = f"^{factor.log_power}" if factor.log_power > 1 else ""
        parts.append(f"ln({shifted}{per}){exponent}")
    return " × ".join(parts)
