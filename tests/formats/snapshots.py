"""Save a repository as two text files, and restore it.

`commits.txt` is a `git fast-export` stream, which preserves every commit id. `disk.yml` holds everything else: the
worktrees, the uncommitted files, and the orchestrator's files under the git directory and the state directory.
Machine-specific values are replaced by placeholders.
"""

import hashlib
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import yaml

RELEASES = sorted(path for path in Path(__file__).with_name("releases").iterdir() if path.is_dir())
UNUSED_PID = 2**31 - 1  # Above the highest process id that a kernel assigns.
GIT_DIRECTORY_PATTERNS = ("orchestrator/**/*", "worktrees/*/orchestrator/**/*", "hooks/pre-commit")
PRIVATE_COMMANDS_PATTERN = ".local/state/orchestrator/private/*/*"


def save_snapshot(project, directory):
    directory.mkdir(parents=True)
    stream = subprocess.check_output(["git", "fast-export", "--all"], cwd=project.root)
    (directory / "commits.txt").write_bytes(stream)

    worktrees = list_linked_worktrees(project)
    files = [file for root in (project.root, *worktrees) for file in _list_uncommitted_files(project, root)]
    files += _list_internal_files(project)

    def mask(value):
        return _insert_placeholders(project, str(value))

    disk = {
        "refs": _read_refs(project),
        "worktrees": {mask(root): branch for root, branch in worktrees.items()},
        "executable": [mask(file) for file in files if os.access(file, os.X_OK)],
        "files": {mask(file): mask(_read_without_process_ids(file)) for file in files},
    }
    text = yaml.dump(disk, Dumper=_BlockStyleDumper, sort_keys=False, allow_unicode=True, width=1000)
    (directory / "disk.yml").write_text(text)


def restore_snapshot(project, directory):
    """Restore the snapshot in `directory` into `project`, which must have no commits."""
    stream = (directory / "commits.txt").read_bytes()
    subprocess.run(["git", "fast-import", "--quiet"], input=stream, cwd=project.root, check=True)
    project.git("reset", "--quiet", "--hard")
    disk = yaml.safe_load((directory / "disk.yml").read_text())
    assert _read_refs(project) == disk["refs"]

    for root, branch in disk["worktrees"].items():
        project.git("worktree", "add", "--quiet", _expand_placeholders(project, root), branch)
    # The modification time of a `.died` file is the runner's time of death, so it must be written last.
    for name in sorted(disk["files"], key=lambda name: name.endswith(".died")):
        project.write({_expand_placeholders(project, name): _expand_placeholders(project, disk["files"][name])})
    for name in disk["executable"]:
        Path(_expand_placeholders(project, name)).chmod(0o755)


def read_state_files(release):
    """Yield every committed version of every state file in the snapshots of `release`."""
    for file in sorted(release.glob("repositories/*/commits.txt")):
        stream = file.read_bytes()
        for header in re.finditer(rb"^blob\nmark :\d+\ndata (\d+)\n", stream, re.M):
            blob = stream[header.end() : header.end() + int(header[1])]
            if b"\n## Run Log\n" in blob:
                yield blob.decode()


def list_linked_worktrees(project):
    """Map the directory of each linked worktree to its branch."""
    output = project.git("worktree", "list", "--porcelain")
    worktrees = re.findall(r"^worktree (.+)\nHEAD .+\nbranch refs/heads/(.+)", output, re.M)
    return {Path(root): branch for root, branch in worktrees[1:]}


def get_child_marker(project):
    """Return the environment variable that identifies a restored runner's children. It is unique to this test."""
    seed = f"{os.getpid()} {project.root}"
    return f"ORCHESTRATOR_CHILD_{hashlib.sha256(seed.encode()).hexdigest()[:16]}"


def _read_refs(project):
    output = project.git("for-each-ref", "--format=%(refname) %(objectname)")
    return dict(line.split() for line in output.splitlines())


def _list_uncommitted_files(project, root):
    output = project.git("-C", root, "ls-files", "--modified", "--others")
    return [root / name for name in output.splitlines()]


def _list_internal_files(project):
    """List the orchestrator's files outside the worktree, except the logs, which no resume reads."""
    git_directory = project.root / ".git"
    paths = sorted(path for pattern in GIT_DIRECTORY_PATTERNS for path in git_directory.glob(pattern))
    paths = [path for path in paths if "logs" not in path.relative_to(git_directory).parts]
    paths += sorted(Path.home().glob(PRIVATE_COMMANDS_PATTERN))
    return [path for path in paths if path.is_file()]


def _read_without_process_ids(file):
    text = file.read_text()
    if file.name == "lock":
        return re.sub(r'"pid": \d+', '"pid": @PID@', text)
    if file.name == "children":
        text = re.sub(r"ORCHESTRATOR_CHILD_\w+", "@MARK@", text)
        return re.sub(r"^\d+", "@PID@", text, flags=re.M)
    return text


def _get_path_placeholders(project):
    git_directory = os.fsencode(project.root / ".git")
    return {
        "@PYTHON@": shlex.quote(sys.executable),
        "@ROOT@": str(project.root),
        "@HOME@": os.environ["HOME"],
        "@HASH_OF_GIT_DIR@": hashlib.sha256(git_directory).hexdigest()[:8],
    }


def _insert_placeholders(project, text):
    # A hook script may refer to the interpreter through any of its symbolic links.
    text = re.sub(r"^( *python=).*", r"\1@PYTHON@", text, flags=re.M)
    for placeholder, value in _get_path_placeholders(project).items():
        text = text.replace(value, placeholder)
    return text


def _expand_placeholders(project, text):
    process_placeholders = {"@PID@": str(UNUSED_PID), "@MARK@": get_child_marker(project)}
    for placeholder, value in (_get_path_placeholders(project) | process_placeholders).items():
        text = text.replace(placeholder, value)
    return text


class _BlockStyleDumper(yaml.SafeDumper):
    def represent_scalar(self, tag, value, style=None):
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)
