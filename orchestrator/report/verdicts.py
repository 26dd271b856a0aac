"""Parse verdicts from the files that a pipeline's review loops commit."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence

from orchestrator.pipeline.assessment import Assessment, get_assessment_name
from orchestrator.report.model import VerdictView
from orchestrator.report.sources import LoopSource
from orchestrator.state.layout import DECISIONS_DIRECTORY, PLAN_DIRECTORY
from orchestrator.system.files import decode_text
from orchestrator.system.git.repo import Repo

MAX_LINES = 60
_NUMBERED_FILE = re.compile(r"-(\d+)\.md$")
_TITLE = re.compile(r"# Verdict of (\S+): (\w+)\n")
_CELL = re.compile(r"((?:\\.|[^|\\])*)\|")


def read_review_verdicts(repo: Repo, rev: str, directory: str) -> dict[str, list[VerdictView]]:
    """Map loop ids to their review verdicts under `directory`, oldest first."""
    paths = repo.git.list_paths("ls-tree", "-r", "--name-only", rev, "--", directory)
    numbered_paths = []
    for path in paths:
        if match := _NUMBERED_FILE.search(path):
            numbered_paths.append((int(match[1]), path))
    verdicts = defaultdict(list)
    for _, path in sorted(numbered_paths):
        text = decode_text(repo.read_committed_file(rev, path) or b"")
        if title := _TITLE.match(text):
            loop_id, verdict = title.groups()
            verdicts[loop_id].append(
                VerdictView(path, path.rpartition("/")[2], verdict, _parse_bullets(text)[:MAX_LINES])
            )
    return verdicts


def read_verification_verdicts(repo: Repo, rev: str, directory: str) -> list[VerdictView]:
    """Return a verdict for each criterion in the verification report under `directory`."""
    path = f"{directory}/verification-report.md"
    text = decode_text(repo.read_committed_file(rev, path) or b"")
    rows = [_CELL.findall(line[1:]) for line in text.split("\n") if line.startswith("| ")]
    verdicts = []
    for row in rows[1:]:
        if len(row) == 5:
            name, claim, result, method, observation = (_unescape(cell.strip()) for cell in row)
            verdicts.append(
                VerdictView(path, f"{name}: {claim}", result, (f"Run: {method}", f"Observed: {observation}"))
            )
    return verdicts


def read_assessment_verdicts(repo: Repo, source: LoopSource, sources: Sequence[LoopSource]) -> list[VerdictView]:
    """Return the assessment of a reversal loop's defect report, labeled with the pipeline's decision if it has one."""
    definition = source.state.definition
    if definition.context.loop_name != "reversal_protocol" or not definition.allow_edit:
        return []
    report_path = definition.allow_edit[0]
    path = (
        f"{source.directory}{DECISIONS_DIRECTORY.removeprefix(PLAN_DIRECTORY)}/{get_assessment_name(report_path)}.json"
    )
    try:
        document = json.loads(repo.read_committed_file(source.rev, path) or b"")
        assessment = Assessment.model_validate(document["value"]["assessment"])
    except (ValueError, LookupError, TypeError):
        return []
    pipelines = (other for other in sources if (other.directory, other.id) == (source.directory, source.parent_id))
    decisions = (pipeline.state.annotations.get(report_path) for pipeline in pipelines)
    decision = next(filter(None, decisions), "assessed")
    lines = (
        f"A real blocker: {'yes' if assessment.real_blocker else 'no'}",
        f"Owned by: {assessment.owner}",
        f"The change is {assessment.classification}: {assessment.reason}",
    )
    return [VerdictView(path, report_path.rpartition("/")[2], decision, lines)]


def _parse_bullets(text: str) -> tuple[str, ...]:
    lines = []
    label = ""
    for line in text.split("\n"):
        if line.startswith("## "):
            label = "Finding: " if line == "## Findings" else "Holds: "
        elif line.startswith("- "):
            without_bold = re.sub(r"^\*\*([\w-]+:)\*\*", r"\1", line[2:])
            lines.append(label + _unescape(without_bold))
    return tuple(lines)


def _unescape(text: str) -> str:
    """Remove the backslash escapes that the run log adds to inline text."""
    return re.sub(r"\\([<|\\])", r"\1", text)
