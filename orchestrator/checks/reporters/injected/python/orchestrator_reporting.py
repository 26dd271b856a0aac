"""Code shared by the pytest plugin, the unittest wrapper and the reporter that reads their results."""

from __future__ import annotations

import os

RESULTS_VARIABLE = "ORCHESTRATOR_PYTHON_RESULTS"
SKIP_VARIABLE = "ORCHESTRATOR_PYTHON_SKIP"
SUMMARY_OPTION = "-rfEpX"
PLUGIN_MODULE = "orchestrator_pytest"


def enable_pytest_plugin() -> None:
    """Add the plugin to PYTEST_PLUGINS.

    Only a process that can import the plugin may do so, since pytest exits if it cannot find a listed plugin.
    """
    _remove_from_variable("PYTEST_ADDOPTS", " ", SUMMARY_OPTION)
    if RESULTS_VARIABLE in os.environ:
        os.environ["PYTEST_PLUGINS"] = ",".join(filter(None, [os.environ.get("PYTEST_PLUGINS"), PLUGIN_MODULE]))


def claim_results_file() -> str | None:
    """Return the path of the results file, and remove it from the environment.

    A runner that a test starts then does not see it, so only the outermost runner reports.
    """
    _remove_from_variable("PYTEST_PLUGINS", ",", PLUGIN_MODULE)
    return os.environ.pop(RESULTS_VARIABLE, None)


def release_results_file(file: str, results: list[dict[str, object]]) -> None:
    """Append `results` to `file`, and restore its variable for the next runner in this process."""
    if results:
        append_results(file, results)
    os.environ[RESULTS_VARIABLE] = file


def append_results(file: str, results: list[dict[str, object]]) -> None:
    import json

    try:
        with open(file, "ab", buffering=0) as stream:  # noqa: PTH123
            stream.write("".join(json.dumps(result) + "\n" for result in results).encode())
    except OSError:
        pass  # For example, a container may inherit the variables without the directory.


def format_test_name(node_id: str) -> str:
    """Convert the pytest `node_id` to the name that pytest's JUnit reports use.

    `tests/test_a.py::Case::test_b[1]` becomes `tests.test_a.Case::test_b[1]`.
    """
    address, bracket, parameters = node_id.partition("[")
    file, *names = address.split("::")
    module = (file[:-3] if file.endswith(".py") else file).replace("/", ".")
    if not names:
        return module
    return ".".join([module, *names[:-1]]) + f"::{names[-1]}{bracket}{parameters}"


def _remove_from_variable(variable: str, separator: str, part: str) -> None:
    parts = os.environ.get(variable, "").split(separator)
    if parts == [part]:
        del os.environ[variable]
    elif part in parts:
        os.environ[variable] = separator.join(other for other in parts if other != part)


def load_skipped_tests() -> set[str]:
    """Return the names of the tests that this run may skip."""
    import json
    from pathlib import Path

    skip_file = Path(os.environ.get(SKIP_VARIABLE, ""))
    return set(json.loads(skip_file.read_bytes())) if skip_file.is_file() else set()
