"""An index of the literals in tests, and of the pairs that occur close enough to be an input and its expected value."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import pairwise

from orchestrator.checks.path_patterns import get_language
from orchestrator.ratchet.suites.literals import Row, extract_data_values, extract_literals

# Other arguments, or a message, can occur between an input and its expected value.
_MAX_VALUE_DISTANCE = 4


class ExampleIndex:
    def __init__(self, tests: Iterable[tuple[str, str]], relevant_values: Collection[str]) -> None:
        """Index `tests`, each a path and a text. Only `relevant_values` can be queried."""
        self._nearby_pairs: set[tuple[str, str]] = set()
        self._paths_by_value: dict[str, set[str]] = defaultdict(set)
        self._paths_by_callee: dict[str, set[str]] = defaultdict(set)
        for path, text in tests:
            self._index_file(path, text, relevant_values)

    def contains_row(self, row: Row) -> bool:
        """Return whether the inputs and outputs of `row` occur close together in the tests, in either order."""
        inputs, outputs = row.inputs, row.outputs
        if not self._paths_by_value[inputs[0]]:
            return False
        orders = ((*inputs, *outputs), (*outputs, *inputs))
        return any(self._nearby_pairs.issuperset(pairwise(values)) for values in orders)

    def has_call(self, function: str, values: Collection[str]) -> bool:
        """Return whether one file both calls `function` and contains all `values`."""
        return bool(self._paths_by_callee[function].intersection(*(self._paths_by_value[value] for value in values)))

    def _index_file(self, path: str, text: str, relevant_values: Collection[str]) -> None:
        language = get_language(path)
        values = extract_literals(text, language) if language else extract_data_values(text)
        for index, value in enumerate(values):
            if value in relevant_values:
                self._paths_by_value[value].add(path)
                self._nearby_pairs.update(
                    (value, next_value) for next_value in values[index + 1 : index + 1 + _MAX_VALUE_DISTANCE]
                )
        for name in re.findall(r"\b(\w++)\(", text):
            self._paths_by_callee[name].add(path)
