"""Builders of shell scripts for a mock agent, and the files of a project whose tests pass."""

import json
import shlex
from pathlib import Path
from tempfile import mkdtemp

from tests.support.project import Project
from tests.support.suite import SUITE

PASSING_SUITE = SUITE | {"calc.py": SUITE["calc.py"].replace("a - b", "a + b")}
MUL_GOAL = "Add mul"
MUL = {
    "calc.py": PASSING_SUITE["calc.py"] + "\n\ndef mul(a, b):\n    return a * b\n",
    "tests/test_mul.py": "import calc\n\n\ndef test_mul():\n    assert calc.mul(2, 3) == 6\n",
}


def build_write_command(project, files):
    """Return a shell command that writes `files` into the working directory. A content of None deletes the file."""
    directory = Path(mkdtemp(dir=project.external_directory))
    Project(directory, directory).write({path: text for path, text in files.items() if text is not None})
    deletions = [f"; rm -f {shlex.quote(path)}" for path, text in files.items() if text is None]
    return f"cp -R {directory}/. ." + "".join(deletions)


def build_report_command(**result):
    """Return a shell command that writes `result` to the agent's result file."""
    return f'echo {shlex.quote(json.dumps(result))} > "$RESULT"'


def get_outcome(result):
    return result.exit_code, result.json["status"], result.json["proof"]
