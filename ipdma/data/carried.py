"""Which of a project's harmonising belongs to its model.

A study's own settings describe its file, and stay behind. The project's settings say what a raw value is,
unless every study overrules them.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ipdma.data.cells import Cells, code_key, stack
from ipdma.data.dates import holds_dates, typical_new_year
from ipdma.data.derivation import Derivation, Derivations
from ipdma.data.extremes import FEWEST, safe_quantiles
from ipdma.data.harmonise import Harmoniser, PartHarmoniser, declared, is_limit
from ipdma.data.spelling import as_number, number_text
from ipdma.data.steps import lets_numbers_pass
from ipdma.params import Params, limits
from ipdma.params.data import Harmonising, VariableParams
from ipdma.params.expression import compared_with
from ipdma.params.text import fold, tidy


def declared_derivations(settings: Params, names: Sequence[str]) -> Derivations:
    """For a model that was made without participants."""
    columns = _closure(settings, names, None)
    for name in _worth_describing(columns):
        columns[name] = _described(name, columns, None)
    return Derivations(missing_codes=settings.missing_codes, columns=columns)


def applied_derivations(
    settings: Params, names: Sequence[str], harmoniser: Harmoniser, rows: np.ndarray
) -> Derivations:
    """For columns that the harmoniser has made. `rows` are the analysed participants."""
    columns = _closure(settings, names, harmoniser)
    for name in _worth_describing(columns):
        raw = stack(name, [_raw_values(part, part.as_declared(name)) for part in harmoniser.parts])
        columns[name] = _described(name, columns, raw.take(rows))
        label = columns[name].label or harmoniser.file_label(name)
        columns[name] = columns[name].model_copy(update={"label": label and tidy(label)})
    return Derivations(study=settings.study, missing_codes=settings.missing_codes, columns=columns)


def _raw_values(part: PartHarmoniser, name: str) -> Cells:
    """Those of studies that record the column as the project's settings say."""
    own = part.own(name)
    is_usual = not (own.derive or {"map", "factor"} & own.model_fields_set)
    return part.raw[name] if is_usual and name in part.raw else part.nothing(name)


def _closure(settings: Params, names: Sequence[str], harmoniser: Harmoniser | None) -> dict[str, Derivation]:
    """Each column after those that it reads, under one spelling of its name."""
    columns: dict[str, Derivation] = {}

    def spelling(name: str, *others: str) -> str:
        known = [*settings.declared_columns(), *others]
        return harmoniser.parts[0].as_declared(name, known) if harmoniser else name

    def add(name: str, needed_by: tuple[str, ...]) -> None:
        if name in columns or name in needed_by:
            return
        own, spellings = _shared_settings(settings, spelling(name), harmoniser), {}
        for other in own.inputs:
            spellings[other] = (
                name if spelling(other) == spelling(name) else spelling(other, *names, *columns)
            )
            add(spellings[other], (*needed_by, name))
        columns[name] = own.reading(spellings)

    for name in names:
        add(name, ())
    return columns


def _shared_settings(settings: Params, name: str, harmoniser: Harmoniser | None) -> Derivation:
    given = declared(settings, name)
    kept = given.model_dump(include={*Harmonising.model_fields, "label", "unit", "range", "out_of_range"})
    kept["levels"] = tuple(given.levels or given.scores)
    if harmoniser:
        owns = [part.own(name) for part in harmoniser.parts]
        if all(own.derive or (own.source and not is_limit(name, given)) for own in owns):
            kept |= {"source": None, "derive": None}
        for key in ("map", "factor"):
            if all(own.as_given().get(key, kept[key]) != kept[key] for own in owns):
                del kept[key]
        shared = Derivation(**kept)
        odd = [part for part in harmoniser.parts if _reads_otherwise(name, part.own(name), shared)]
        studies = [study for part in odd for study in harmoniser.study_names[part.studies]]
        renamed = declared(settings, settings.study or "").map.items()
        kept["differs_in"] = [*studies, *(code for code, target in renamed if target in studies)]
    return Derivation(**kept)


def _reads_otherwise(name: str, own: Harmonising, shared: Derivation) -> bool:
    """Whether a value in the study's column could be taken for another by the project's settings."""
    if "factor" in own.model_fields_set and (own.factor or 1) != (shared.factor or 1):
        return True
    if own.derive and own.derive != shared.derive:
        return fold(name) in map(fold, Derivation(derive=own.derive).inputs)
    usual = {code_key(code): code_key(target or "") for code, target in shared.map.items()}
    theirs = {code_key(code): code_key(target or "") for code, target in own.map.items()}
    if not usual:
        return any(code != target and not np.isnan(as_number(code)) for code, target in theirs.items())
    return any(usual.get(code, target) != target for code, target in theirs.items())


def _worth_describing(columns: dict[str, Derivation]) -> list[str]:
    """The columns whose raw value is not simply that of a variable."""
    inputs = {other for column in columns.values() for other in column.inputs}
    entered = Derivations(columns=columns).entered(columns)
    return [name for name in entered if name in inputs or columns[name].converts]


def _described(name: str, columns: dict[str, Derivation], raw: Cells | None) -> Derivation:
    own = columns[name]
    tested = [value for each in columns.values() if each.derive for value in compared_with(each.derive, name)]
    if raw is None:
        raw = Cells.of_numbers(name, str, np.empty(0))
    raw = raw.without(raw.matches([*own.missing_codes, *(code for code in own.map if own.map[code] is None)]))
    if holds_dates(raw) and not (own.levels or _maps_raw_values(own)):
        return own.model_copy(update={"is_date": True, "example": typical_new_year(raw)})
    numbers = raw.numbers[~np.isnan(raw.numbers)]
    choices, example = {}, None
    if _has_categories(own, raw, tested):
        common = _common_values(raw)
        choices = _choices(own, raw, common, tested)
        example = next((value for value in (*common, *choices) if value in choices), None)
    elif len(numbers):
        example = number_text(safe_quantiles(numbers, [0.5])[0])
    return own.model_copy(update={"choices": choices, "example": example})


def _maps_raw_values(own: VariableParams) -> bool:
    return not own.derive and any(own.map.values())


def _has_categories(own: Derivation, raw: Cells, tested: Sequence[str]) -> bool:
    if _maps_raw_values(own):
        return not lets_numbers_pass(own) or bool(raw.labels) or np.isnan(raw.numbers).all()
    if raw.empty.all():
        return any(np.isnan(as_number(value)) for value in tested)
    distinct = pd.unique(raw.numbers[~np.isnan(raw.numbers)])[: limits.LEVELS + 1]
    labelled = all(number_text(number) in raw.labels for number in distinct)
    return bool(raw.is_word.any()) or labelled or set(distinct) <= {0, 1}


def _common_values(raw: Cells) -> list[str]:
    """The commonest first."""
    values = np.array([*raw.words, None], object)[raw.word_codes]
    codes, numbers = pd.factorize(raw.numbers)
    values[codes >= 0] = np.array([*map(number_text, numbers)], object)[codes[codes >= 0]]
    counts = pd.Series(values).value_counts()
    return list(counts.index[counts >= FEWEST][: limits.LEVELS])


def _choices(own: Derivation, raw: Cells, common: Sequence[str], tested: Sequence[str]) -> dict[str, str]:
    if _maps_raw_values(own):
        candidates = [*(code for code in own.map if own.map[code]), *common]
        covered = {code_key(target) for target in own.map.values() if target}
        covered -= set(map(code_key, own.map))
    else:
        words = [value for value in tested if np.isnan(as_number(value))]
        is_indicator = bool(common) and set(common) <= {"0", "1"}
        candidates = sorted(["0", "1"] if is_indicator else common, key=str.casefold)
        candidates += [] if is_indicator else [*own.levels, *words]
        covered = set()
    choices = {}
    for value in candidates:
        label = raw.labels.get(code_key(value), value)
        if not {code_key(value), code_key(label)} & covered:
            # The settings may name a rare code, but only the file knows its label.
            choices[value] = label if code_key(value) in map(code_key, common) else value
            covered |= {code_key(value), code_key(label)}
    return choices
