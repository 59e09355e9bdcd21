"""Draft a commented params file from the data, which runs as it is."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import ValidationError

from ipdma.data.draft_outcome import DraftOutcome, OutcomeOptions, draft_codes, draft_horizon, draft_time
from ipdma.data.events import event_indicator
from ipdma.data.harmonise import Harmoniser
from ipdma.data.load import load_cohort
from ipdma.data.shortlist import MOST_LEVELS, STUDY_LEVEL, Candidate, shortlist
from ipdma.data.sources import Sources, open_sources
from ipdma.errors import DataError, ParamsError
from ipdma.params import Params
from ipdma.params.text import fold, some, tidy

_ADVISES_A_SETTING = re.compile(r"`(read|missing_codes|map|missing|outcome|eligibility|exclude_studies)\b")
_DRAFT = """\
# Drafted by `ipdma init`. It runs as it is, but only you know what the columns mean.
title: {title}

{data}

# Keep only what is known when the prediction is made. Give each a label and, if it is continuous,
# a unit and its possible range: {{label: Age, unit: years, per: 10, range: [18, 110]}}.
# Numbers that stand for categories need {{type: categorical}}.
predictors:
{predictors}

# Further settings, with their defaults or an example. docs/params.md lists them all.
{facts}# missing_codes: [999]
# eligibility:
#   - {{keep: age >= 18, reason: Younger than 18}}
# exclude_studies: {{STUDY: the reason}}
# missing: {{method: auto}} # auto, complete_case, within_study or multilevel
# model: {{variant: auto}} # auto, single_fit, common_effect, rank_1, rank_2 or fully_stratified
# min_cell_count: 5
# seed: 1
"""


def draft_params(
    data: Sequence[Path],
    study: str | None,
    outcome: str,
    *,
    params_folder: Path,
    columns: Sequence[str] = (),
    **outcome_options: Any,
) -> str:
    """The text of a params file in `params_folder`. Every unused column is there, commented out with why."""
    try:
        return _draft(data, study, outcome, OutcomeOptions(**outcome_options), columns, params_folder)
    except DataError as error:
        if not _ADVISES_A_SETTING.search(str(error)):
            raise
        raise DataError(
            f"{error}\n`ipdma init` wrote nothing. Correct the data, use an option of `ipdma init --help`, "
            "or put that setting in a params file of your own (docs/data.md)."
        ) from error


def _draft(
    data: Sequence[Path],
    study: str | None,
    outcome: str,
    options: OutcomeOptions,
    columns: Sequence[str],
    params_folder: Path,
) -> str:
    files = _by_study(data, study)
    keys: dict[str, Any] = {"read": {"column_names": list(columns)}} if columns else {}
    keys |= {"study": study} if study else {}
    bare = _settings(keys | {"data": files})
    sources = open_sources(bare, None)
    rows, names = Harmoniser(bare, sources), _column_names(sources)
    if len(data) == 1 and not study:
        raise ParamsError(f"Name the column of studies with --study. The columns are {some(names, 12)}.")
    outcome = _as_in_files(outcome, sources)
    time, start = (name and _as_in_files(name, sources) for name in (options.time, options.start))
    taken = [fold(name) for name in (study, outcome, time, start) if name]
    draft = draft_codes(rows.column(outcome), options)
    if time:
        draft_time(draft, rows.column(time), rows.column(start) if start else None, options.time_unit)
    keys |= {"outcome": draft.keys} | ({"variables": draft.variables} if draft.variables else {})
    # The times are needed to choose a horizon, and settings with a time need some horizon.
    any_horizon = {"outcome": draft.keys | {"horizon": 1}} if time else {}
    rows = Harmoniser(_settings(keys | any_horizon | {"data": files}), sources)
    analysed = ~rows.column(outcome).empty
    if time:
        times = rows.column(draft.keys["time"]).only_numbers()
        draft_horizon(draft, times, options.horizon)
        analysed &= times >= 0
        if (times < 0).any():
            rule = f"`{draft.keys['time']}` >= 0"
            keys["eligibility"] = [{"keep": rule, "reason": "Negative follow-up time", "if_missing": "keep"}]
    described = _settings(keys).outcome
    assert described
    events = event_indicator(rows.column(outcome), described, rows.study)

    others = [name for name in names if fold(name) not in taken]
    candidates = shortlist(rows, others, analysed, (events == 1).astype(float), described)
    chosen = [candidate.name for candidate in candidates if not candidate.against]
    if not chosen:
        reasons = "; ".join(f"`{candidate.name}`: {candidate.against}" for candidate in candidates[:10])
        raise DataError(f"No column could be a predictor as it stands. {reasons}")
    load_cohort(_settings(keys | {"data": files, "predictors": chosen}))
    return _text(_data_lines(files, params_folder), keys, draft, candidates)


def _by_study(data: Sequence[Path], study: str | None) -> Path | dict[str, Path]:
    """Each study is named after what tells its file from the others."""
    if len(data) == 1:
        return data[0]
    if study:
        raise ParamsError("With several files each is one study, so leave out --study.")
    words = [re.split(r"[\W_]+", str(path.absolute().with_suffix(""))) for path in data]
    common = set(words[0]).intersection(*words)
    names = [" ".join(word for word in own if word not in common) for own in words]
    if not all(names) or len(set(names)) < len(names):
        names = [path.as_posix() for path in data]
    return dict(zip(names, data, strict=True))


def _column_names(sources: Sources) -> list[str]:
    names = [name for part in sources.parts for name in part.table.names]
    first = set(sources.parts[0].table.names)
    spelling = {fold(name): name for name in reversed(names)}
    return list(dict.fromkeys(name if name in first else spelling[fold(name)] for name in names))


def _as_in_files(name: str, sources: Sources) -> str:
    """Every file must have the column."""
    first, *_ = (part.table.column(name) for part in sources.parts)
    return tidy(first.name)


def _data_lines(files: Path | dict[str, Path], folder: Path) -> list[str]:
    if isinstance(files, Path):
        return [f"data: {yaml_path(files, folder)} # relative to this file"]
    each = [f"  {yaml_text(study)}: {yaml_path(path, folder)}" for study, path in files.items()]
    return ["data: # each study's name, and its file relative to this one", *each]


def _text(
    data_lines: list[str], keys: dict[str, Any], outcome: DraftOutcome, candidates: list[Candidate]
) -> str:
    facts = [candidate.name for candidate in candidates if candidate.against == STUDY_LEVEL]
    listed = sorted(
        (each for each in candidates if each.name not in facts), key=lambda each: bool(each.against)
    )
    settings = [f"{key}: {yaml_text(value)}" for key, value in keys.items() if key != "outcome"]
    return _DRAFT.format(
        title=yaml_text(f"Prediction of {keys['outcome']['column']}"),
        data="\n".join([*data_lines, *settings, *_outcome_lines(outcome)]),
        predictors="\n".join(map(_line, listed)),
        facts=f"# study_covariates: {yaml_text(facts)} # {STUDY_LEVEL}\n" if facts else "",
    )


def _outcome_lines(outcome: DraftOutcome) -> list[str]:
    if "time" not in outcome.keys and not outcome.comments:
        return [f"outcome: {yaml_text(outcome.keys)}"]
    lines = ["outcome:"]
    for key, value in outcome.keys.items():
        comment = f" # {outcome.comments[key]}" if key in outcome.comments else ""
        lines.append(f"  {key}: {yaml_text(value)}{comment}")
    if "time" in outcome.keys and "time_unit" not in outcome.keys:
        lines.append('  time_unit: # FILL IN: days, months or years? Until then, risks are by "time units"')
    return lines


def yaml_text(value: Any) -> str:
    """A value on one line, quoted only where YAML would read it as something else."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{yaml_text(key)}: {yaml_text(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(yaml_text, value)) + "]"
    if isinstance(value, float):
        return f"{value:.15g}"
    plain = re.fullmatch(r"0|[1-9][0-9]{0,14}|(\.\./)*[A-Za-z_]([\w ./-]*[\w.])?", value)
    return (
        value
        if plain and value.lower() not in ("true", "false", "null")
        else json.dumps(value, ensure_ascii=False)
    )


def yaml_path(path: Path, params_folder: Path) -> str:
    path, folder = path.absolute(), params_folder.resolve()
    # Windows has no relative path from one drive to another.
    return yaml_text((Path(os.path.relpath(path, folder)) if path.drive == folder.drive else path).as_posix())


def _settings(content: dict[str, Any]) -> Params:
    try:
        return Params.model_validate(content)
    except ValidationError as error:
        reason = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise ParamsError(f"These options cannot be used: {reason}.") from error


def _line(candidate: Candidate) -> str:
    key = yaml_text(candidate.name)
    if candidate.against or not candidate.settled:
        return f"  # {key}: # {candidate.against}"
    variable, distinct = candidate.settled.variable, pd.Series(candidate.settled.values).nunique()
    if variable.kind == "continuous" and distinct <= MOST_LEVELS:
        return f"  {key}: # continuous, but with only {distinct} values: are they categories?"
    return f"  {key}: # {variable.kind}" + (f": {', '.join(variable.levels)}" if variable.levels else "")
