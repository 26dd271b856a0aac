"""Build commit messages in the repository's style, in which untrusted text cannot act as a command for a forge."""

import re
import textwrap
from typing import NamedTuple

from orchestrator.delivery.record import RECORD_REF_PREFIX, RECORD_TRAILER
from orchestrator.state.definition import LoopType
from orchestrator.state.model import LoopState
from orchestrator.state.records import truncate_lines
from orchestrator.system.git.repo import Repo
from orchestrator.system.text import strip_control_characters, to_single_line

MAX_LINE_LENGTH = 72
_CONVENTIONAL_PREFIX = re.compile(r"(build|chore|ci|docs|feat|fix|perf|refactor|revert|style|test)(\([^)]*\))?!?: ")
_GENERATED_SUBJECT = re.compile(r"(\w+\()?(loop|plan|pipeline|ratchet)[():]|Merge ")
_FIRST_CLAUSE = re.compile(
    r"(.{25,}?)(?:[;:] |, (?:and|but|so|which|then) | (?:so that|because|instead of|rather than) )"
)
_VERBS_BY_COMMIT_TYPE = {
    "fix": r"fix|repair|correct|resolve|handle|make .* pass|address",
    "docs": r"document|describe",
    "refactor": r"refactor|rename|move|tidy|simplify|clean",
    "test": r"test|cover",
    "perf": r"speed|optimi[sz]e",
    "build": r"upgrade|bump",
}
# GitHub, GitLab and Gitea act on a keyword that directly precedes an issue's number, key or URL.
_ISSUE_KEYWORD = re.compile(
    r"\b(?:(?:clos|resolv)(?:e[sd]?|ing)|fix(?:e[sd]|ing)?|(?:implement|reopen)(?:s|ed|ing)?)"
    r"(?=:?\s*(?:issues?\s+)?(?:(?<![\w])[\w./-]*[#!]\d|[#!]\d|(?<!\w)(?:https?://|\w+-\d|\[)))",
    re.IGNORECASE,
)
_CI_DIRECTIVE = re.compile(r"\[((?:skip|no)[ _-](?:ci|actions)|(?:ci|actions)[ _-]skip)\]", re.IGNORECASE)


def escape_forge_commands(text: str) -> str:
    """Quote the keywords in `text` that would close an issue, and disable directives such as `[skip ci]`."""
    text = _CI_DIRECTIVE.sub(r"(\1)", strip_control_characters(text))
    return _ISSUE_KEYWORD.sub(r'"\g<0>"', text)


class SubjectStyle(NamedTuple):
    """A repository's convention for commit subjects."""

    is_conventional: bool  # Subjects follow Conventional Commits.
    is_capitalized: bool

    @classmethod
    def from_history(cls, repo: Repo, revision: str | None) -> "SubjectStyle":
        """Infer the style of most recent subjects at `revision`. A commitlint config implies Conventional Commits."""
        log = repo.git("log", "-60", "--no-merges", "--no-show-signature", "--format=%s", revision) if revision else ""
        subjects = [subject for subject in log.splitlines() if not _GENERATED_SUBJECT.match(subject)][:20]
        has_commitlint = any(repo.root.glob("*commitlint*"))
        conventional_count = sum(bool(_CONVENTIONAL_PREFIX.match(subject)) for subject in subjects)
        lowercase_count = sum(subject[:1].islower() for subject in subjects)
        return cls(
            is_conventional=has_commitlint or 2 * conventional_count > len(subjects),
            is_capitalized=2 * lowercase_count <= len(subjects),
        )

    def format_subject(self, title: str) -> str:
        """Convert `title` to this style, unless it already has a Conventional Commits prefix, and truncate it."""
        title = to_single_line(title, 300).rstrip(".")
        if not _CONVENTIONAL_PREFIX.match(title):
            title = self._adjust_case(title)
            if self.is_conventional:
                # commitlint rejects a capital letter after the prefix, unless the word is quoted.
                description = re.sub(r"^[A-Z]\w*", r"`\g<0>`", title)
                title = f"{_infer_commit_type(title)}: {description}"
        return _truncate_subject(title) if title else "Update"

    def _adjust_case(self, title: str) -> str:
        if not re.match(r"[A-Za-z][a-z]*( |$)", title):
            return title  # The first word is an identifier or an acronym.
        if self.is_capitalized and not self.is_conventional:
            return title[0].upper() + title[1:]
        return title[0].lower() + title[1:]


def build_title(state: LoopState) -> str:
    """Return the first sentence of the loop's goal, or else a description of its metric or its fixed test."""
    if goal := state.definition.goal.strip():
        first_line = goal.partition("\n")[0].lstrip("# ")
        title = re.split(r"(?<=[a-z)][.!?]) (?=[A-Z])", first_line)[0]
        # A planner can write a task's goal. Any other goal is the user's, who may intend to close an issue.
        return escape_forge_commands(title) if state.definition.loop_type == LoopType.TASK else title
    if state.score:
        verb = "Raise" if state.definition.maximize else "Lower"
        return f"{verb} the metric {state.score}"
    evidence = state.proof.evidence if state.proof else ()
    test_names = [test_id.rpartition("::")[2] for test_id in evidence if "::" in test_id]
    return f"Make {escape_forge_commands(test_names[0])} pass" if len(test_names) == 1 else "Make the checks pass"


def build_commit_message(state: LoopState, subject: str, record_name: str, evidence: tuple[str, ...]) -> str:
    """Join `subject`, the loop's goal, its metric or `evidence`, and the trailer for `record_name`."""
    definition = state.definition
    goal = strip_control_characters(definition.goal).strip()
    # A task's goal includes generated instructions, and a follow-up's includes logs.
    is_goal_generated = definition.loop_type == LoopType.TASK or bool(definition.context.delivery_record)
    paragraphs = []
    if len(goal) > len(subject) + 1 and not is_goal_generated:
        paragraphs = [_wrap_lines(paragraph) for paragraph in goal[:2000].split("\n\n")]
    if state.score:
        metric = to_single_line(definition.metric or "", 200)
        paragraphs.append(_wrap_lines(f"The metric `{metric}` went {state.score}."))
    elif evidence:
        bullets = (f"- {escape_forge_commands(to_single_line(item, 96))}" for item in truncate_lines(10, evidence))
        paragraphs.append("\n".join(["These fail without the change, and pass with it:", *bullets]))
    return (
        "\n\n".join([subject, *filter(None, paragraphs), f"{RECORD_TRAILER}: {RECORD_REF_PREFIX}{record_name}"]) + "\n"
    )


def _truncate_subject(subject: str) -> str:
    """Shorten a long `subject` to its first clause if that fits, and otherwise end it with an ellipsis."""
    if len(subject) <= MAX_LINE_LENGTH:
        return subject
    if match := _FIRST_CLAUSE.match(subject[: MAX_LINE_LENGTH + 1]):
        return match[1]
    return textwrap.wrap(subject, MAX_LINE_LENGTH - 1, break_on_hyphens=False)[0] + "…"


def _wrap_lines(paragraph: str) -> str:
    return "\n".join(textwrap.fill(line, MAX_LINE_LENGTH) for line in paragraph.split("\n"))


def _infer_commit_type(title: str) -> str:
    for commit_type, verbs in _VERBS_BY_COMMIT_TYPE.items():
        if re.match(rf"({verbs})\b", title, re.IGNORECASE):
            return commit_type
    return "feat"
