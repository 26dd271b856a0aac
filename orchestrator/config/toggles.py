"""Reading of `planifest-overrides/loop-toggles.yml`. It is never written: only the user enables a loop."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from orchestrator.config.yaml_file import YamlDocument, read_yaml
from orchestrator.state.layout import TOGGLES_FILE
from orchestrator.system.errors import OrchestratorError

ToggleLevel = Literal["off", "report-only", "on"]

BUILT_IN_LOOPS = ("p0_completeness", "design_critic", "reversal_protocol", "verify_by_execution", "cross_model_review")
_LEVEL_BY_VALUE: dict[str, ToggleLevel] = {"off": "off", "report_only": "report-only", "on": "on"}


@dataclass(frozen=True)
class Toggle:
    level: ToggleLevel
    source: str
    is_explicit: bool = False  # The file has this key, or is unreadable.
    warning: str = ""


@dataclass(frozen=True)
class Toggles:
    """The toggles by normalized loop id, and the toggle of a loop that has no entry."""

    entries: Mapping[str, Toggle] = field(default_factory=dict)
    default: Toggle = Toggle("off", f"default: no {TOGGLES_FILE}")

    def __getitem__(self, loop_id: str) -> Toggle:
        return self.entries.get(normalize_toggle_key(loop_id), self.default)


def normalize_toggle_key(text: str) -> str:
    return text.strip().lower().replace("-", "_")


def load_toggles(root: Path) -> Toggles:
    """Load the toggles of the repository at `root`. If the file is unreadable, every loop is off."""
    try:
        document = read_yaml(root / TOGGLES_FILE, TOGGLES_FILE)
        if document is None:
            return Toggles()
        return Toggles(_parse_entries(document), Toggle("off", f"default: not in {TOGGLES_FILE}"))
    except OrchestratorError as error:
        return Toggles(default=Toggle("off", f"unreadable: {error.message}", is_explicit=True))


def check_toggle(root: Path, name: str, *, is_armed: bool) -> bool:
    """Return whether the loop `name` is report-only. Raise an error if its toggle forbids running it.

    The user started this command, so only an explicit toggle blocks it. With `is_armed`, report-only blocks it too.
    """
    toggle = load_toggles(root)[name]
    is_forbidden = toggle.level == "off" or (is_armed and toggle.level == "report-only")
    if toggle.is_explicit and is_forbidden:
        raise OrchestratorError(
            toggle.warning or f'the loop "{name}" is {toggle.level} ({toggle.source.rstrip(".")}).',
            f"fix {TOGGLES_FILE}: set `{name}: on`, or leave the key out.",
        )
    return toggle.level == "report-only"


def _parse_entries(document: YamlDocument) -> dict[str, Toggle]:
    levels = document.value or {}
    if not isinstance(levels, dict):
        raise document.build_error((), "the file must be a mapping of `loop: level` lines", "")
    entries: dict[str, Toggle] = {}
    for key, value in levels.items():
        if normalize_toggle_key(key) in entries:
            raise document.build_error((key,), f'"{key}" is given twice', "")
        entries[normalize_toggle_key(key)] = _parse_toggle(
            key, value, f"{TOGGLES_FILE}, line {document.get_line_number((key,))}"
        )
    return entries


def _parse_toggle(key: str, value: object, location: str) -> Toggle:
    if isinstance(value, str) and normalize_toggle_key(value) in _LEVEL_BY_VALUE:
        return Toggle(_LEVEL_BY_VALUE[normalize_toggle_key(value)], location, is_explicit=True)
    display_text = str(value or "")[:40]
    warning = f'{location}: "{display_text}" is not off, report-only or on, so {key} is off.'
    return Toggle("off", f"invalid value: {location}", is_explicit=True, warning=" ".join(warning.split()))
