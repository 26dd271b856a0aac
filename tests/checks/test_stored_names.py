"""A test's name must be the same after a record has stored it, or the test counts as missing."""

import pytest

from orchestrator.checks.reporters import protocol
from orchestrator.checks.results import deduplicate_results, list_executed_tests
from orchestrator.state.test_names import decode_names, encode_names


@pytest.mark.parametrize("name", ["parses \0https://", "parses \ud800", "parses\na line"])
def test_name_is_unchanged_by_storage(name):
    names = list_executed_tests(deduplicate_results([protocol.TestResult(name, "passed")], command_passed=True))

    assert decode_names(encode_names(names)) == list(names)
