"""Move one participant at a time, and look for any published number that follows.

`python -m tests.simulations.disclosure` runs every secret for every workflow, outcome and audience.
"""

import pytest

from tests.disclosure.planted import telling_numbers


@pytest.mark.parametrize(
    ("secret", "workflow", "outcome", "audience"),
    [
        ("events", "develop", "binary", "teaching"),
        ("events", "validate", "survival", "consortium"),
        ("competing events", "develop", "competing", "supplement"),
        ("carriers", "validate", "binary", "teaching"),
        ("somebody's age", "develop", "binary", "consortium"),
    ],
)
def test_no_number_tells_the_secret(tmp_path, secret, workflow, outcome, audience):
    assert telling_numbers(secret, workflow, outcome, tmp_path, audience=audience) == {}


def test_without_protection_tables_figures_sentences_and_the_model_all_do(tmp_path):
    found = telling_numbers("events", "develop", "binary", tmp_path, min_cell_count=1)
    assert {"Table", "Export", "Figure", "Answer", "ModelFile"} <= {place[0].split()[0] for place in found}
