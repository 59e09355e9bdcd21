"""From the settings to a cohort."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from ipdma.data import facts
from ipdma.data.cells import Cells
from ipdma.data.cohort import Cohort
from ipdma.data.comparisons import unmatched
from ipdma.data.conform import check_range
from ipdma.data.endpoint import endpoint_of
from ipdma.data.estimable import with_estimable_terms
from ipdma.data.events import event_indicator, follow_up, how_read
from ipdma.data.extremes import FEWEST
from ipdma.data.file_columns import FileColumns
from ipdma.data.flow import (
    Flow,
    exclude_incomplete,
    exclude_ineligible,
    exclude_never_at_risk,
    participant_ids,
    repeats,
)
from ipdma.data.harmonise import Harmoniser, declared
from ipdma.data.hindsight import known_only_later
from ipdma.data.history import Exclusion, History, Step
from ipdma.data.kinds import Settled, settle
from ipdma.data.magnitudes import check_column
from ipdma.data.problems import Problems
from ipdma.data.queries import Finding, Inspector
from ipdma.data.rare import is_rare, told_apart, written_terms
from ipdma.data.sources import Data, open_sources
from ipdma.data.usable import obstacles
from ipdma.data.variable import Variable
from ipdma.errors import ParamsError
from ipdma.params import Params
from ipdma.params.data import Harmonising
from ipdma.params.load import require_keys
from ipdma.params.text import some, suggestion, tidy
from ipdma.params.validate import columns_of
from ipdma.stats.times import COMPETING


def load_cohort(settings: Params, data: Data | None = None) -> Cohort:
    """Read and harmonise the participants. `data`, such as a DataFrame, stands in for the params' files."""
    return Loading(settings, data).cohort()


def _idle_settings(settings: Params) -> Iterator[tuple[str, str]]:
    for key in ("imputations", "iterations", "auxiliary"):
        if settings.missing.method == "complete_case" and getattr(settings.missing, key):
            yield f"missing.{key}", "Had no effect, since only complete cases are analysed"
    for name, given in (settings.variables | settings.predictors).items():
        if given.out_of_range == "missing" and not given.range:
            yield name, "The setting out_of_range had no effect, since no range is given"


class Loading:
    """Goes as far as the data allow, so that all their problems and queries are known at once."""

    def __init__(self, settings: Params, data: Data | None = None) -> None:
        if settings.workflow == "review":
            raise ParamsError("The review workflow has no participants to load.")
        require_keys(settings, but=["models"] if data is None else ["models", "data"])
        assert settings.outcome
        self.settings, self.outcome = settings, settings.outcome
        self.problems = Problems()
        self.findings: list[Finding] = []
        self.ids: Cells | None = None
        self.decisions: list[Step] = []
        """How the rows, the outcome and the categories were read."""
        self._frame: dict[str, np.ndarray | pd.Categorical] = {}
        self._variables: dict[str, Variable] = {}
        self._rare_predictors: list[str] = []
        self._outcome_names = self.outcome.columns
        in_order = [*self._outcome_names, *settings.predictors, *settings.extra_columns()]
        wanted = Counter([*settings.predictors, *settings.extra_columns()]) - Counter(
            settings.file_predictors()
        )
        self._variable_names = [name for name in wanted if name not in self._outcome_names]

        self._sources = open_sources(settings, data)
        self.decisions += self._sources.steps
        self._case_control = tuple(
            name for name, own in self._sources.own.items() if own.sampling == "case_control"
        )
        self._harmoniser = Harmoniser(settings, self._sources)
        self._select_eligible()
        self._inspector = Inspector(self._study)
        self._gather_facts()
        columns = self._eligible_columns([*self._outcome_names, *self._variable_names])
        self._columns = {name: columns[name] for name in in_order if name in columns}
        self._labels = {name: self._label(name) for name in columns}
        self._select_analysed()
        used = [name for name in (*columns, *self._facts_in_rows) if name not in self._outcome_names]
        self._files = FileColumns(
            settings, self._harmoniser, self._rows, self._analysis.kept, used, self.problems
        )
        self.problems += self._harmoniser.never_found().values()
        self.decisions += [*self._files.steps, *self._harmoniser.unmatched_words(self.problems)]
        self.decisions += [Step(name, text, ()) for name, text in _idle_settings(settings)]
        self._derivations = self._files.derivations
        columns = self._files.cells | columns
        self._columns = {name: columns[name] for name in (*in_order, *columns) if name in columns}
        self._labels = {name: self._label(name) for name in self._columns}
        self._labels |= {name: settled.variable.label for name, settled in self._files.settled.items()}
        self._check_names()
        self._note_absent_categories()
        self._settle_all([name for name in self._columns if name not in self._outcome_names])
        self._inspect_rows()
        self._inspect_predictors()

    def cohort(self) -> Cohort:
        self.problems.raise_any()
        outcome, sources = self.outcome, self._sources
        by_name = [
            Exclusion("study", tidy(reason), {name: sources.supplied[name]}, (name,))
            for name, reason in sources.excluded.items()
        ]
        history = History(
            files=sources.files,
            supplied=sources.supplied,
            search=self.settings.search,
            steps=(*self._harmoniser.steps(), *self.decisions),
            exclusions=(*by_name, *self._eligibility.exclusions, *self._analysis.exclusions),
            queries=tuple(finding.query for finding in self.findings),
            derivations=self._derivations,
            rare_predictors=tuple(self._rare_predictors),
        )
        label = self._labels[outcome.column]
        cohort = Cohort(
            frame=pd.DataFrame(self._frame, copy=False),
            study=self._study,
            analysed=self._analysis.kept,
            endpoint=endpoint_of(outcome, label),
            variables=self._variables,
            predictors=tuple(name for name in self.settings.predictors if name not in self._rare_predictors),
            study_facts=pd.DataFrame(self._facts, index=self._study.categories),
            history=history,
            min_cell_count=self.settings.min_cell_count,
            separate_by=self.settings.model.separate_by,
            classical_intervals=self.settings.prediction_interval == "classical",
            case_control=self._case_control,
        )
        Problems(obstacles(cohort, self.settings)).raise_any()
        if self.settings.workflow == "develop":
            cohort, steps = with_estimable_terms(cohort, self.settings)
            self.decisions += steps
        return cohort

    def _select_eligible(self) -> None:
        study, names = self._harmoniser.study, list(self._sources.supplied)
        flow = self._eligibility = Flow(study, names, "eligibility")
        exclude_ineligible(flow, self._harmoniser, self.settings, self.problems)
        if self.settings.id:
            with self.problems.noted():
                self.ids = participant_ids(self._sources.parts, self.settings.id.column)
                if self.settings.id.repeated == "keep_first":
                    flow.exclude("A further row of the same participant", repeats(self.ids, study, flow.kept))
        if not flow.kept.any():
            reasons = some(exclusion.reason for exclusion in flow.exclusions)
            self.problems += self._harmoniser.never_found().values() or [f"Nobody is eligible: {reasons}."]
            self._harmoniser.unmatched_words(self.problems)
            self.problems.raise_any()
        self._rows = np.flatnonzero(flow.kept)[np.argsort(study[flow.kept], kind="stable")]
        self._study = pd.Categorical.from_codes(study[self._rows], names).remove_unused_categories()
        self.ids = self.ids and self.ids.take(self._rows)

    def _select_analysed(self) -> None:
        flow = self._analysis = Flow(self._study.codes, list(self._study.categories), "analysis")
        self._settle_all(self._outcome_names)
        name = self.outcome.column
        events = np.asarray(self._frame.get(name, np.full(len(self._rows), np.nan)))
        with self.problems.noted():
            exclude_never_at_risk(flow, self._columns, self._frame, self.outcome)
        exclude_incomplete(flow, self._columns, self._labels, events == 1, self.settings)
        if name in self._frame:
            rows = np.flatnonzero(flow.kept)
            self.decisions.append(
                Step(name, how_read(self._columns[name].take(rows), events[rows], self.outcome), ())
            )

    def _eligible_columns(self, names: list[str]) -> dict[str, Cells]:
        """Those of the columns that can be made."""
        columns = {}
        for name in names:
            with self.problems.noted():
                columns[name] = self._harmoniser.column(name).take(self._rows)
        never_found = self._harmoniser.never_found()
        self.problems += never_found.values()
        return {name: cells for name, cells in columns.items() if not (never_found and cells.empty.all())}

    def _gather_facts(self) -> None:
        """A study's column gives the facts that are not declared for it."""
        given, studies = {}, list(self._sources.supplied)
        with self.problems.noted():
            given = facts.declared_facts(self.settings, self._sources.own, studies)
        self._facts_in_rows = self._eligible_columns(
            [
                name
                for name in facts.wanted_facts(self.settings)
                if name not in given
                or (self._harmoniser.can_make(name) and set(self._study.categories) - given[name].keys())
            ]
        )
        for name, cells in self._facts_in_rows.items():
            own = given.get(name, {})
            with self.problems.noted():
                given[name] = (
                    facts.constant_within(cells.without(self._study.isin(list(own))), self._study) | own
                )
        self._facts = {}
        with self.problems.noted():
            self._facts = facts.as_series(given, studies)

    def _label(self, name: str) -> str:
        label = self.outcome.label if name == self.outcome.column else None
        return tidy(label or declared(self.settings, name).label or self._harmoniser.file_label(name) or name)

    def _check_names(self) -> None:
        settings = self.settings
        reserved = dict.fromkeys(self._outcome_names, "part of the outcome")
        reserved |= {settings.id.column: "the participant id"} if settings.id else {}
        for name in [*settings.predictors, *self._variable_names]:
            if name in reserved:
                self.problems.append(f"`{name}` is {reserved[name]}, so it cannot also be a predictor.")
        if (
            settings.id
            and declared(settings, settings.id.column).as_given().keys() & Harmonising.model_fields.keys()
        ):
            self.problems.append(f"`{settings.id.column}` is the participant id, which is used as it stands.")
        for name in settings.predictors.keys() & settings.variables.keys():
            self.problems.append(f"`{name}` is under both `predictors` and `variables`. Keep one.")
        labels = Counter(self._labels[name] for name in settings.predictors if name in self._labels)
        if shared := [label for label, count in labels.items() if count > 1]:
            self.problems.append(
                f"Several predictors have the label {some(shared)}. Give each its own `label`."
            )
        requested = {*self._harmoniser.requested(), *settings.file_predictors(), *self._derivations.columns}
        used = {*requested, *settings.predictors, *settings.variables}
        for name, given in settings.variables.items():
            is_known = (
                name in requested or given.source or given.derive or self._harmoniser.in_some_file(name)
            )
            if not is_known:
                self.problems.append(
                    f"`variables` has `{name}`, which is in no file.{suggestion(name, requested)}"
                )
        for study, own in settings.studies.items():
            if own.read.as_given() and not isinstance(settings.data, dict):
                self.problems.append(f"`studies.{study}.read` needs a file for each study in `data`.")
            for name in own.variables.keys() - used:
                unused = f"`studies.{study}.variables` has `{name}`, which nothing uses."
                self.problems.append(unused + suggestion(name, used))

    def _note_absent_categories(self) -> None:
        """A published model may rightly name one that these studies lack."""
        known = self.settings.declared_columns()
        for text in dict(written_terms(self.settings)):
            for name in columns_of(text, known):
                cells = self._columns.get(name)
                if name != text and cells and (note := unmatched(text, name, cells)):
                    self.decisions.append(Step(name, note, ()))

    def _settle_all(self, names: list[str]) -> None:
        for name in filter(self._columns.__contains__, names):
            with self.problems.noted():
                self._settle(name, self._columns[name])

    def _settle(self, name: str, cells: Cells) -> None:
        given, inspector = declared(self.settings, name), self._inspector
        self.findings += inspector.gaps(cells)
        actions: tuple[str, ...] = ()
        if name == self.outcome.column:
            self._frame[name] = events = event_indicator(cells, self.outcome, self._study.codes)
            self.findings += inspector.outcomes(name, np.where(events == COMPETING, 0, events))
            if not self.outcome.time:
                self.findings += inspector.sampling(name, events, self._case_control)
        elif name in self._outcome_names:
            self._frame[name] = follow_up(cells, self.settings.named_times())
            self.findings += inspector.measurements(cells, has_range=bool(given.range), is_time=True)
        else:
            settled = self._files.settled.get(name) or self._settled(name, cells)
            self._frame[name], self._variables[name] = settled.values, settled.variable
            actions = settled.actions
            is_candidate = self.settings.workflow == "develop" and name in self.settings.predictors
            if is_candidate and is_rare(settled.variable, pd.Series(settled.values[self._analysis.kept])):
                self._rare_predictors.append(name)
                actions += (f"Left out of the model, since under {FEWEST} participants differ from the rest",)
            if isinstance(settled.values, pd.Categorical):
                self.findings += inspector.codings(cells, settled.values.codes)
            else:
                self.findings += inspector.measurements(cells, has_range=bool(given.range))
                if self._gets_a_coefficient(name) and name not in self._rare_predictors:
                    check_column(cells, self._study, settled.variable.per)
        self.decisions += [Step(name, action, ()) for action in actions]

    def _settled(self, name: str, cells: Cells) -> Settled:
        in_file = self._files.shared.get(name)
        # The project shares a column with a model file only if the file names all its categories.
        apart = (lambda _: True) if in_file else told_apart(self.settings, name)
        settled = settle(cells, declared(self.settings, name), self._labels[name], self._analysis.kept, apart)
        if in_file:
            known = {"other": in_file.other, "usual_range": in_file.usual_range}
            return replace(settled, variable=settled.variable.model_copy(update=known))
        return settled

    def _gets_a_coefficient(self, name: str) -> bool:
        """As it stands. A ready-made risk gets one only for its logarithm."""
        settings = self.settings
        uses = Counter([*settings.predictors, *settings.extra_columns()])
        is_auxiliary = name in settings.missing.auxiliary and uses[name] == 1
        return not is_auxiliary and name not in settings.unimputed_columns()

    def _inspect_rows(self) -> None:
        inspector = self._inspector
        for name in self._harmoniser.with_values_out_of_range():
            given, cells = declared(self.settings, name), self._harmoniser.out_of_range(name).take(self._rows)
            self.findings += inspector.at_rows(cells, ~cells.empty, "A value is outside the declared range")
            if given.out_of_range == "error":
                with self.problems.noted():
                    advice = (
                        "Correct it, or set `missing_codes`, the study's `factor` or `out_of_range: missing`."
                    )
                    check_range(cells, given.range, advice)
        blank = self._harmoniser.blank().take(self._rows)
        if self.ids:
            again = repeats(self.ids, self._study.codes, np.ones(len(self._rows), bool))
            self.findings += inspector.at_rows(blank, again, "A participant id is repeated")
        elif self._frame:
            frame, fingerprints = pd.DataFrame(self._frame, copy=False), self._sources.fingerprints
            self.findings += inspector.identical_rows(frame, blank, lambda at: fingerprints(self._rows[at]))

    def _inspect_predictors(self) -> None:
        frame, outcome = self._frame, self.outcome
        if not set(self._outcome_names) <= set(frame):
            return
        predictors = {name: frame[name] for name in self.settings.predictors if name in frame}
        event, time = frame[outcome.column], frame[outcome.time] if outcome.time else None
        event = np.where(event == COMPETING, 0, event)
        for name, reason in known_only_later(predictors, event, time, outcome.column).items():
            text = f"May not be known when the prediction is made: {reason}"
            self.findings += self._inspector.where_recorded(self._columns[name], text)
