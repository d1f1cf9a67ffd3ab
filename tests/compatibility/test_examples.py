"""The Python and shell examples in the README and the manual of release 0.1.0."""

import pytest

from tests.compatibility.examples import load_released_examples, run_examples
from tests.conftest import ENGINES

RELEASED_EXAMPLES = load_released_examples()


@pytest.mark.parametrize("page", RELEASED_EXAMPLES)
def test_released_examples_on_cluster_succeed(page, get_engine_url, tmp_path):
    run_examples(RELEASED_EXAMPLES[page], get_engine_url(ENGINES[0]), tmp_path)
