"""Reading and serialization of plan files."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from orchestrator.config.schema import validate_document
from orchestrator.config.yaml_file import YamlDocument, read_yaml
from orchestrator.planning.plan.model import Plan
from orchestrator.planning.plan.validate import PlanFinding, filter_errors, validate_plan
from orchestrator.state.layout import PLAN_FILE
from orchestrator.system.errors import NotFoundError, OrchestratorError
from orchestrator.system.files import read_text
from orchestrator.system.text import make_slug


class NoPlanError(NotFoundError):
    """The repository has no plan file."""

    def __init__(self) -> None:
        super().__init__(f"there is no {PLAN_FILE}.", 'make one with `orchestrator plan new "your goal"`.')


@dataclass(frozen=True)
class PlanFile:
    """A plan and its parsed source document, which maps findings to line numbers."""

    plan: Plan
    document: YamlDocument

    def format_location(self, finding: PlanFinding) -> str:
        """Return the file name and line number of `finding`."""
        return f"{self.document.name}, line {self.document.get_line_number(finding.where)}"

    def require_valid_plan(self) -> Plan:
        """Return the plan, or raise OrchestratorError for its first validation error."""
        if errors := filter_errors(validate_plan(self.plan)):
            raise OrchestratorError(
                f"{self.format_location(errors[0])}: {errors[0].message}.",
                "`orchestrator plan validate` lists every problem.",
            )
        return self.plan


def read_plan(file: Path, display_name: str) -> PlanFile | None:
    """Read a native YAML or JSON plan from `file`, or import another tool's format.

    Return None if `file` does not exist. Error messages refer to the file as `display_name`.
    """
    if _is_external_format(file):
        from orchestrator.planning.plan.importers import import_plan

        plan = import_plan(file, display_name)
        plan_id = make_slug(plan.goal or file.stem, 32)
        return PlanFile(plan.model_copy(update={"id": plan_id}), YamlDocument(display_name))
    document = read_yaml(file, display_name)
    return PlanFile(validate_document(Plan, document), document) if document else None


def _is_external_format(file: Path) -> bool:
    """Return whether `file` is in another tool's format."""
    if not file.is_file():
        return False
    suffix = file.suffix.lower()
    if suffix == ".json":
        text = read_text(file) or ""
        if '"tasks"' not in text or '"userStories"' in text:
            return True
        # A Task Master task has a `title`, whereas a native task has a `name`.
        key_match = re.search(r'"tasks"\s*:\s*\[.*?"(title|name)"\s*:', text, re.S)
        return key_match is not None and key_match[1] == "title"
    return suffix in (".md", ".markdown", ".txt")


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", data, style=_choose_scalar_style(data))


def _choose_scalar_style(text: str) -> str | None:
    # Only the double-quoted style escapes characters that the parser would normalise, such as a no-break space.
    if not text.replace("\n", "").isprintable():
        return '"'
    return "|" if "\n" in text else None


_Dumper.add_representer(str, _Dumper.represent_str)


def serialize_plan(plan: Plan) -> str:
    """Return `plan` as YAML, omitting optional fields that have their default value."""
    body: dict[str, Any] = {"format": plan.format, "id": plan.id, "goal": plan.goal, "tasks": []}
    body |= plan.model_dump(mode="json", exclude_defaults=True)
    body["tasks"] = [_drop_null_values(task) for task in body["tasks"]]
    return yaml.dump(body, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=110)


def _drop_null_values(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value is not None}
