"""Each recipe in docs/tutorial.md, run verbatim with a scripted agent."""

import re
import shlex
import sys
import venv
from pathlib import Path

import pytest

from tests.support.agent_scripts import build_write_command
from tests.support.project import Project, prepend_to_path

pytestmark = pytest.mark.long

TUTORIAL = (Path(__file__).parents[1] / "docs/tutorial.md").read_text()
RECIPES = dict(re.findall(r"^### (.*)\n\n```sh\n([^`]*)```", TUTORIAL, re.M))

CORRECT_SOURCE = "def add(a, b):\n    return a + b\n"
BUGGY_SOURCE = "def add(a, b):\n    return a - b\n"
TEST_SOURCE = "import calc\n\n\ndef test_add():\n    assert calc.add(1, 2) == 3\n"
PASSING_PROJECT = {"calc.py": CORRECT_SOURCE, "test_calc.py": TEST_SOURCE}
NEGATE_FEATURE = {
    "signs.py": "def negate(a):\n    return -a\n",
    "test_signs.py": "import signs\n\n\ndef test_negate():\n    assert signs.negate(2) == -2\n",
}

# Each recipe's heading maps to the project's initial files and the files that the agent writes.
SCENARIOS = {
    "Fix a failing test": ({**PASSING_PROJECT, "calc.py": BUGGY_SOURCE}, {"calc.py": CORRECT_SOURCE}),
    "Add a feature": ({**PASSING_PROJECT, "feature.md": "# Add negate\n"}, NEGATE_FEATURE),
    "Clear lint or type errors": (
        {**PASSING_PROJECT, "calc.py": f"import os\n\n\n{CORRECT_SOURCE}"},
        {"calc.py": CORRECT_SOURCE},
    ),
    "Upgrade a dependency": (
        {**PASSING_PROJECT, "requirements.txt": "units==1.4\n"},
        {"requirements.txt": "units==2.0\n"},
    ),
    "Work through a to-do list": ({**PASSING_PROJECT, "todo.md": "- [ ] Add negate\n"}, NEGATE_FEATURE),
    "Make something faster": (
        {
            **PASSING_PROJECT,
            "calc.py": f"{CORRECT_SOURCE}\n\nSTEPS = 9\n",
            "bench.py": "import calc\n\nprint(calc.STEPS)\n",
        },
        {"calc.py": f"{CORRECT_SOURCE}\n\nSTEPS = 4\n"},
    ),
    "Work on one package of a monorepo": (
        {
            "packages/sums/calc.py": BUGGY_SOURCE,
            "packages/sums/test_calc.py": TEST_SOURCE,
            "packages/mail/test_mail.py": "1 / 0\n",
        },
        {"calc.py": CORRECT_SOURCE},
    ),
}


def activate_environment(monkeypatch, prefix):
    """Create a virtual environment at `prefix`, put it on PATH, and return a command that installs units 2.0 in it."""
    venv.create(prefix, symlinks=True)
    prepend_to_path(monkeypatch, prefix / "bin")
    return f"mkdir {next(prefix.glob('lib/*/site-packages'))}/units-2.0.dist-info"


@pytest.mark.parametrize("recipe", [*RECIPES])
def test_recipe_produces_proven_branch(recipe, tmp_path, monkeypatch):
    initial_files, agent_files = SCENARIOS[recipe]
    project = Project.create(tmp_path, files=initial_files)
    prepend_to_path(monkeypatch, Path(sys.executable).parent)
    script = build_write_command(project, agent_files)
    if "requirements.txt" in agent_files:
        script += f"\n{activate_environment(monkeypatch, tmp_path / 'venv')}"
    agent = project.create_agent(script)

    for line in RECIPES[recipe].replace("\\\n", "").splitlines():
        args = [agent if arg == "claude" else arg for arg in shlex.split(line)[1:]]
        result = project.run_cli(*args)
        assert result.exit_code == 0, result.text

    assert project.run_cli("finish", "--json").json["proof"] == "proven"
