"""Import of plans from other tools' file formats. Each format has one module."""

import re
from pathlib import Path

from orchestrator.config.yaml_file import read_bounded_text
from orchestrator.planning.plan.importers import spec_kit, task_master
from orchestrator.planning.plan.importers.checklist import ChecklistParser
from orchestrator.planning.plan.importers.json_files import parse_json_document
from orchestrator.planning.plan.importers.ralph import import_prd
from orchestrator.planning.plan.model import Plan, PlanMetadata
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.text import strip_control_characters

# Text pasted from a web page or a chat can have a surrounding code fence, no-break spaces and bullet characters.
_CODE_FENCE_PATTERN = re.compile(r"\A(\s*)```(?:json|markdown|md)?(\n.*\n)```\s*\Z", re.S)
_LINE_PREFIX_PATTERN = re.compile(r"^[ \xa0]*(?:(?:[-*+•]|\d+[.)]|#+)[ \xa0]+)?", re.M)


def import_plan(file: Path, display_name: str) -> Plan:
    """Detect the format of `file` and convert it to a plan. Error messages refer to it as `display_name`."""
    text = read_bounded_text(file, display_name)
    if text is None:
        hint = "give a markdown checklist, a prd.json or a tasks.json."
        raise OrchestratorError(f"there is no file {display_name}.", hint)
    text = _CODE_FENCE_PATTERN.sub(r"\1\2", strip_control_characters(text))
    text = _LINE_PREFIX_PATTERN.sub(lambda match: match[0].replace("\xa0", " ").replace("•", "-"), text)
    is_json = file.suffix.lower() == ".json" or text.lstrip().startswith("{")
    plan = _import_json(text, display_name) if is_json else _import_markdown(text, display_name)
    goal = plan.goal or f"Finish the tasks of {file.name}"
    is_outside_repo = Path(display_name).is_absolute() or ".." in Path(display_name).parts
    metadata = PlanMetadata(plannerType="import", context={"source": file.name if is_outside_repo else display_name})
    return plan.model_copy(update={"goal": goal, "metadata": metadata})


def _import_json(text: str, display_name: str) -> Plan:
    document = parse_json_document(text, display_name)
    if task_master.list_tags(document.value):
        return task_master.import_tasks(document)
    return import_prd(document)


def _import_markdown(text: str, display_name: str) -> Plan:
    plan = ChecklistParser(text, display_name).build_plan()
    return spec_kit.convert_checklist(plan, display_name) if spec_kit.is_spec_kit(plan) else plan
