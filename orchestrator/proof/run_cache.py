"""Cache the results of the check by git tree, in memory and across the pause for a review."""

import json
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

from orchestrator.checks.findings import Observation, compute_fingerprint


@dataclass
class RunCache:
    """The results of one check, run in a clean checkout. A full run answers for any selection of its tests."""

    _runs: dict[str, Observation] = field(default_factory=dict)

    def get_run(self, tree: str, skipped_tests: Collection[str]) -> Observation | None:
        return self._runs.get(tree) or self._runs.get(_build_key(tree, skipped_tests))

    def add_run(self, tree: str, skipped_tests: Collection[str], run: Observation) -> None:
        self._runs[_build_key(tree, skipped_tests)] = run

    def save(self, file: Path, settings_key: str) -> None:
        """Write the runs to `file`, without the tests' own output, which is not redacted."""
        from pydantic import TypeAdapter

        runs = {
            key: replace(run, results=tuple(replace(result, message="", detail="") for result in run.results))
            for key, run in self._runs.items()
        }
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        file.write_text(json.dumps({settings_key: TypeAdapter(dict[str, Observation]).dump_python(runs, mode="json")}))

    @classmethod
    def consume(cls, file: Path, settings_key: str) -> "RunCache":
        """Load and delete `file`. The cache is empty if `file` is missing, invalid or has another `settings_key`."""
        try:
            runs = json.loads(file.read_bytes())[settings_key]
            from pydantic import TypeAdapter

            return cls(TypeAdapter(dict[str, Observation]).validate_python(runs))
        except (OSError, ValueError, KeyError):
            return cls()
        finally:
            file.unlink(missing_ok=True)


def _build_key(tree: str, skipped_tests: Collection[str]) -> str:
    return f"{tree} {compute_fingerprint(skipped_tests)}" if skipped_tests else tree
