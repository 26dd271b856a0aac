"""Lookup of a playbook by path, by name, or by the keywords in a goal."""

import re
from dataclasses import dataclass
from pathlib import Path

from orchestrator.planning.planners.classical.playbook import Playbook, read_playbook
from orchestrator.state.layout import OVERRIDES_DIRECTORY
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.resources import get_data_directory

PROJECT_PLAYBOOK_DIRECTORY = f"{OVERRIDES_DIRECTORY}/templates/playbooks"
DEFAULT_PLAYBOOK = "general"


@dataclass(frozen=True)
class PlaybookSource:
    """The location of a playbook."""

    file: Path
    name: str  # `find_playbook` resolves this name to `file`.

    def load_playbook(self) -> Playbook:
        """Read and validate the playbook."""
        return read_playbook(self.file, self.name)


def find_playbook(root: Path, path: Path) -> PlaybookSource:
    """Return the file at `path` relative to `root`, or else the project or built-in playbook whose name is `path`."""
    file = root / path
    if not file.is_file():
        project_sources, builtin_sources = _list_playbooks(root)
        sources = builtin_sources | project_sources
        if source := sources.get(str(path)):
            return source
        if not file.exists():
            hint = f"give the path of a YAML file, or one of: {', '.join(sorted(sources))}."
            raise OrchestratorError(f"there is no playbook {path}.", hint)
    file = file.parent.resolve() / file.name
    root = root.resolve()
    name = file.relative_to(root) if file.is_relative_to(root) else file
    return PlaybookSource(file, name.as_posix())


def choose_playbook(root: Path, goal: str) -> PlaybookSource | None:
    """Return the playbook whose `match` keywords best fit `goal`, or None if no keyword occurs in it.

    Project playbooks take precedence over built-in ones. A goal starts with its verb, so the earliest match wins, and
    the number of matches breaks a tie.
    """
    for sources in _list_playbooks(root):
        offsets = {source: _find_keyword_offsets(source.load_playbook(), goal) for source in sources.values()}
        if candidates := [source for source in offsets if offsets[source]]:
            return min(candidates, key=lambda source: (min(offsets[source]), -len(offsets[source])))
    return None


def _list_playbooks(root: Path) -> tuple[dict[str, PlaybookSource], dict[str, PlaybookSource]]:
    """Return the project's playbooks and the built-in playbooks that it does not override, each by name."""
    project_sources = {
        file.stem: PlaybookSource(file, f"{PROJECT_PLAYBOOK_DIRECTORY}/{file.name}")
        for file in _list_yaml_files(root / PROJECT_PLAYBOOK_DIRECTORY)
    }
    builtin_sources = {
        file.stem: PlaybookSource(file, file.stem)
        for file in _list_yaml_files(get_data_directory("templates") / "playbooks")
        if file.stem not in project_sources
    }
    return project_sources, builtin_sources


def _list_yaml_files(directory: Path) -> list[Path]:
    return sorted(file for pattern in ("[!.]*.yml", "[!.]*.yaml") for file in directory.glob(pattern))


def _find_keyword_offsets(playbook: Playbook, goal: str) -> list[int]:
    """Return the offset in `goal` of each word or phrase of `playbook.match` that occurs in it."""
    text = " ".join(goal.casefold().split())
    offsets = []
    for keyword in playbook.match:
        alternatives = "|".join(map(re.escape, _list_inflections(keyword.casefold())))
        if match := re.search(rf"(?<!\w)(?:{alternatives})(?!\w)", text):
            offsets.append(match.start())
    return offsets


def _list_inflections(word: str) -> list[str]:
    """Return `word` and its regular English inflections, such as fixes, upgrading, shipped and dependencies."""
    stems = (word, word.removesuffix("e"), word + word[-1], word.removesuffix("y") + "i")
    inflections = [stem + suffix for stem in stems for suffix in ("es", "ed", "ing")]
    return [word, f"{word}s", *inflections]
