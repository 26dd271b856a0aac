"""Reading the variables in a checkout's uncommitted `.env` files, so that their secrets can be masked."""

import io
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from orchestrator.system.files import decode_text
from orchestrator.system.git.command import Git, GitError
from orchestrator.system.git.repo import Repo
from orchestrator.system.secrets import Variable

_MAX_FILE_BYTES = 1_000_000
_EXAMPLE_WORDS = {"example", "sample", "template", "dist", "defaults"}


def read_dotenv_variables(repo: Repo) -> list[Variable]:
    """Return the variables in the untracked `.env` files of `repo` and of the checkout where its work was started."""
    files = [*_find_dotenv_files(repo.git, repo.root)]
    if repo.origin_root != repo.root:
        files += _find_dotenv_files(Git(repo.origin_root), repo.origin_root)
    return [variable for file in files for variable in _parse_dotenv_file(file)]


def _find_dotenv_files(git: Git, root: Path) -> Iterator[Path]:
    """Yield the untracked `.env` files under `root`. Only the top level of an untracked directory is searched."""
    try:
        paths = git.list_paths("ls-files", "--others", "--directory")
    except GitError:
        paths = ["./"]
    for path in paths:
        if path.endswith("/"):
            with suppress(OSError):
                yield from (file for file in (root / path).iterdir() if _is_dotenv_name(file.name))
        elif _is_dotenv_name(path.rpartition("/")[2]):
            yield root / path


def _is_dotenv_name(name: str) -> bool:
    is_dotenv = name.startswith((".env.", ".envrc")) or name.endswith(".env")
    return is_dotenv and _EXAMPLE_WORDS.isdisjoint(name.split("."))


def _parse_dotenv_file(file: Path) -> list[Variable]:
    from dotenv.parser import parse_stream  # Imported lazily, because most checkouts have no such file.

    try:
        if not file.is_file():  # A password manager can mount a named pipe here, and reading it would block.
            return []
        with file.open("rb") as stream:
            text = decode_text(stream.read(_MAX_FILE_BYTES))
    except OSError:  # The check cannot read it either.
        return []
    return [
        (binding.key, binding.value) for binding in parse_stream(io.StringIO(text)) if binding.key and binding.value
    ]
