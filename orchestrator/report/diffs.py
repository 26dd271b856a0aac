"""Read the diffs that a report shows.

An iteration's diff runs from the commit that charged it to the commit that recorded it. It therefore includes the
agent's commits, and excludes the user's commits between iterations.
"""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cached_property
from itertools import groupby

from orchestrator.report.model import Diff, FileDiff
from orchestrator.report.sources import LoopSource
from orchestrator.state import runlog
from orchestrator.state.layout import get_state_path, parse_loop_id
from orchestrator.store.dotenv_files import read_dotenv_variables
from orchestrator.system.files import decode_text
from orchestrator.system.git.repo import Repo
from orchestrator.system.secrets import SecretMasker, Variable

MAX_RECORDS = 50
MAX_FILES = 25
MAX_FILE_LINES = 200
MAX_REPORT_LINES = 20_000
MAX_LINE_LENGTH = 300
MAX_BLOB_BYTES = 500_000
_LOOP_COMMIT = re.compile(r"^([0-9a-f]+) (?:loop\(([^)\n]+)\): |chore\(loop\): .*\n(.+))", re.M)
_DIFF_OPTIONS = ("-r", "--no-renames", "--no-ext-diff", "--no-textconv", "--no-color")


class DiffReader:
    """Read diffs from the history of `revs`, up to `MAX_REPORT_LINES` lines in total."""

    def __init__(self, repo: Repo, revs: Collection[str]) -> None:
        self._repo = repo
        self._remaining_lines = MAX_REPORT_LINES
        self._commits_by_loop_id: defaultdict[str, list[str]] = defaultdict(list)
        options = (
            "--topo-order",
            "--no-merges",
            "--format=%H %s%n%b",
            "--extended-regexp",
            r"--grep=^(loop\(|chore\(loop\))",
        )
        log = repo.git("rev-list", *options, *sorted(revs), "--") if revs else ""
        for commit, subject_loop_id, body_loop_id in _LOOP_COMMIT.findall(log):
            self._commits_by_loop_id[subject_loop_id or body_loop_id].append(commit)

    def read_record_diffs(self, source: LoopSource) -> dict[int, Diff]:
        """Map record indexes of `source` to their diffs. A record whose commit was squashed or not fetched has none."""
        commits = self._find_record_commits(source)
        diffs = {}
        secrets = self._create_masker(source.state.definition.secrets)
        for index, commit in list(commits.items())[:MAX_RECORDS]:
            parent = self._repo.git.resolve_object(f"{commit}^")
            if parent and source.state.records[index].kind in ("Iteration", "Paused"):
                base = commits.get(index - 1, parent)
                if base != parent and not self._repo.is_ancestor(base, commit):
                    base = parent
                diffs[index] = self._read_diff(base, commit, secrets)
        return diffs

    def read_net_diff(self, base: str, tree: str, secret_names: Collection[str]) -> Diff:
        return self._read_diff(base, tree, self._create_masker(secret_names))

    @cached_property
    def _dotenv_variables(self) -> list[Variable]:
        return read_dotenv_variables(self._repo)

    def _create_masker(self, secret_names: Collection[str]) -> SecretMasker:
        return SecretMasker(os.environ, secret_names, dotenv_variables=self._dotenv_variables)

    def _find_record_commits(self, source: LoopSource) -> dict[int, str]:
        """Map record indexes of `source` to their commits, newest first.

        A later feature may reuse the loop id, so a commit matches only if its records are a prefix of this run log.
        """
        commits: dict[int, str] = {}
        for commit in self._commits_by_loop_id[source.id]:
            text = decode_text(self._repo.read_committed_file(commit, get_state_path(source.id)) or b"")
            log_text = _extract_run_log(text)
            record_count = runlog.count_records(log_text) if source.log.text.startswith(log_text) else 0
            if record_count:
                commits.setdefault(record_count - 1, commit)
            if len(commits) > MAX_RECORDS:
                break
        return commits

    def _read_diff(self, base: str, commit: str, secrets: SecretMasker) -> Diff:
        changes = self._list_changed_files(base, commit)
        listed_changes = changes[:MAX_FILES]
        patch_paths = []
        if self._remaining_lines > 0:
            patch_paths = [change.path for change in listed_changes if self._is_small_text_file(change, base, commit)]
        patches = self._read_patches(base, commit, patch_paths)
        files = tuple(self._attach_patch(change, patches.get(change.path), secrets) for change in listed_changes)
        return Diff(base, commit, files, len(changes) - len(listed_changes))

    def _list_changed_files(self, base: str, commit: str) -> list[FileDiff]:
        """List the changed files with their line counts, except state files."""
        changes = []
        for row in self._repo.git.list_paths("diff-tree", *_DIFF_OPTIONS, "--numstat", base, commit):
            added, removed, path = row.split("\t", 2)
            if parse_loop_id(path):
                continue
            if added == "-":  # A binary file has no line counts.
                changes.append(FileDiff(path, None, None))
            else:
                changes.append(FileDiff(path, int(added), int(removed)))
        return changes

    def _is_small_text_file(self, change: FileDiff, *commits: str) -> bool:
        if change.added is None:
            return False
        return all(
            len(self._repo.read_committed_file(commit, change.path) or b"") <= MAX_BLOB_BYTES for commit in commits
        )

    def _read_patches(self, base: str, commit: str, paths: list[str]) -> dict[str, str]:
        if not paths:
            return {}
        text = self._repo.git("diff-tree", *_DIFF_OPTIONS, "--patch", base, commit, "--", *paths)
        sections = f"\n{text}".split("\ndiff --git ")[1:]
        # A file that became a symbolic link has two sections with the same header line.
        sections_by_file = groupby(sections, key=lambda section: section.partition("\n")[0])
        patches = [_join_hunks(file_sections) for _, file_sections in sections_by_file]
        if len(patches) != len(paths):
            return {}
        return dict(zip(paths, patches, strict=True))

    def _attach_patch(self, change: FileDiff, patch: str | None, secrets: SecretMasker) -> FileDiff:
        if patch is None:
            return replace(change, cut=change.added is not None)
        lines = secrets.sanitize_text(patch).split("\n") if patch else []
        visible_lines = lines[: min(MAX_FILE_LINES, self._remaining_lines)]
        self._remaining_lines -= len(visible_lines)
        truncated_lines = tuple(map(_truncate_line, visible_lines))
        return replace(change, lines=truncated_lines, cut=truncated_lines != tuple(lines))


def _extract_run_log(state_text: str) -> str:
    """Return the part of `state_text` from the first record's heading to the end of the last record's comment."""
    comment_end = "-->\n\n"
    return state_text[state_text.find("\n### Armed (") + 1 : state_text.rfind(comment_end) + len(comment_end)]


def _truncate_line(line: str) -> str:
    return line if len(line) <= MAX_LINE_LENGTH else line[:MAX_LINE_LENGTH] + "…"


def _join_hunks(sections: Iterable[str]) -> str:
    """Join the `sections` of a patch without their headers."""
    text = ""
    for section in sections:
        _, marker, hunks = section.partition("\n@@")
        text += marker + hunks
    return text.removeprefix("\n")
