"""Any small table or params file gives a result or one of our errors, never a traceback."""

import json
from contextlib import suppress

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ipdma.analysis.characteristics import describe_participants
from ipdma.analysis.studies import describe_changes, describe_studies, trace_flow
from ipdma.data.draft import draft_params
from ipdma.data.load import load_cohort
from ipdma.errors import IpdmaError
from ipdma.params import Params, load_params
from ipdma.params.data import OutcomeParams, VariableParams
from ipdma.report import studies as report
from ipdma.report.characteristics import characteristics_tables
from ipdma.report.harmonisation import harmonisation_table, query_table
from tests.stages import protected

many = settings(max_examples=100, suppress_health_check=list(HealthCheck))

ODD = [
    "",
    " ",
    "NA",
    "?",
    "None",
    "0",
    "1",
    "2",
    "-1",
    "999",
    "1.0",
    "1,5",
    "1,234",
    "1e400",
    "1e29",
    "M",
    "male",
    "true",
    "é\ufdd0",
    '"',
]
USUAL = {
    "s": ["A", "B", "C"],
    "y": ["0", "1"],
    "t": ["0", "1", "5"],
    "x": ["1", "2.5", "3", "7"],
    "g": ["a", "b", "c"],
}
CODE, NAME = st.sampled_from([*ODD, "a", "b"]), st.sampled_from([*USUAL, "absent"])
EXPRESSION = st.sampled_from(
    ["x > 2", "log(t) / x", "g == 'a'", "g in ['a', 1]", "first(g, x)", "if_else(y, g, 'z')", "x == g"]
)


def some_of(**options):
    keys = st.lists(st.sampled_from(list(options)), max_size=2, unique=True)
    return keys.flatmap(lambda chosen: st.fixed_dictionaries({key: options[key] for key in chosen}))


HARMONISING = {
    "source": NAME,
    "derive": EXPRESSION,
    "missing_codes": CODE,
    "factor": st.sampled_from([-1, 1e300]),
    "map": st.dictionaries(CODE, CODE | st.none(), max_size=3),
}
VARIABLE = some_of(
    **HARMONISING,
    type=st.sampled_from(["continuous", "categorical"]),
    range=st.just([0, 5]),
    out_of_range=st.just("missing"),
    levels=st.lists(CODE, max_size=3),
    reference=CODE,
    scores=st.just({"a": 0, "b": 1, "c": 1}),
)
FURTHER = some_of(
    workflow=st.just("validate"),
    outcome=some_of(event=CODE, non_event=CODE, **HARMONISING).map({"column": "y"}.__or__)
    | st.just({"column": "y", "time": "t", "horizon": 2}),
    id=st.fixed_dictionaries({"column": NAME, "repeated": st.sampled_from(["query", "keep_first"])}),
    eligibility=st.lists(st.fixed_dictionaries({"keep": EXPRESSION}), max_size=2),
    exclude_studies=st.just({"A": "No reason"}),
    studies=st.fixed_dictionaries(
        {
            "B": some_of(
                variables=st.fixed_dictionaries({"x": some_of(**HARMONISING)}),
                facts=st.dictionaries(CODE | NAME, CODE, max_size=2),
            )
        }
    ),
    study_covariates=NAME,
    missing=some_of(
        method=st.sampled_from(["complete_case", "within_study"]),
        auxiliary=NAME,
        keep_missing_outcomes=st.just(True),
    ),
    min_cell_count=st.sampled_from([0, 1, 2, 100]),
    search=st.just({"identified": 9, "sought": 5, "not_provided": {"Lost": 1}}),
)


@st.composite
def tables(draw):
    random, size = draw(st.randoms(use_true_random=False)), draw(st.sampled_from([1, 4, 12, 40]))
    rows = [[random.choice(values) for values in USUAL.values()] for _ in range(size)]
    for _ in range(draw(st.integers(0, 2))):
        random.choice(rows)[random.randrange(len(USUAL))] = draw(CODE)
    return "\n".join(";".join(row) for row in [USUAL, *rows])


@many
@given(tables(), st.dictionaries(st.sampled_from("xg"), VARIABLE, min_size=1), FURTHER)
def test_any_table_with_any_data_settings(tmp_path, table, predictors, further):
    (tmp_path / "data.csv").write_text(table, encoding="utf-8")
    content = {"data": "data.csv", "study": "s", "outcome": "y", "predictors": predictors, **further}
    (tmp_path / "params.yml").write_text(json.dumps(content))
    with suppress(IpdmaError):
        cohort = load_cohort(load_params(tmp_path / "params.yml"))
        left_out = sum(sum(step.counts.values()) for step in cohort.history.exclusions)
        assert sum(cohort.history.supplied.values()) - left_out == cohort.roster.n.sum()
        results = [
            describe(cohort)
            for describe in (describe_studies, describe_changes, describe_participants, trace_flow)
        ]
        studies, changes, participants, flow = protected(results, cohort)
        assert report.study_table(studies) and report.answer(studies, changes) and flow.passages
        assert (
            characteristics_tables(participants)
            and harmonisation_table(changes)
            and query_table(changes, cohort)
        )


@settings(many, max_examples=40)
@given(tables() | st.text('s,y;\t"\n\r01 a\0', max_size=30), st.sampled_from([None, "t"]))
def test_a_draft_of_any_table_loads(tmp_path, table, time):
    (tmp_path / "data.csv").write_text(table, encoding="utf-8")
    try:
        text = draft_params([tmp_path / "data.csv"], "s", "y", params_folder=tmp_path, time=time)
    except IpdmaError:
        return
    (tmp_path / "params.yml").write_text(text, encoding="utf-8")
    assert load_cohort(load_params(tmp_path / "params.yml")).variables


KEY = st.sampled_from([*Params.model_fields, *OutcomeParams.model_fields, *VariableParams.model_fields])
SCALAR = st.sampled_from(
    [
        "",
        "1",
        "-1",
        "0.5",
        "1e400",
        "No",
        "true",
        "x",
        "~x/y",
        "x:y",
        "*a",
        "&a",
        "!x",
        "'",
        '"\\0"',
        "2020-01-01",
    ]
)
VALUE = st.recursive(
    SCALAR,
    lambda inner: (
        st.lists(inner, max_size=2).map(lambda items: f"[{', '.join(items)}]")
        | st.tuples(KEY | SCALAR, inner).map(lambda pair: f"{{{pair[0]}: {pair[1]}}}")
    ),
    max_leaves=4,
)


@settings(many, max_examples=300)
@given(
    st.dictionaries(st.sampled_from(list(Params.model_fields)), VALUE, max_size=2),
    st.text("a:- \n\t[{?%", max_size=4),
)
def test_any_params_file(tmp_path, keys, tail):
    (tmp_path / "params.yml").write_text("".join(f"{key}: {value}\n" for key, value in keys.items()) + tail)
    with suppress(IpdmaError):
        assert isinstance(load_params(tmp_path / "params.yml").extra_columns(), tuple)
