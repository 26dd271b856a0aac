"""Tests of which files count as the code that computes a metric."""

import pytest

from orchestrator.proof.metric_scorers import find_scorers, is_named_by_goal
from orchestrator.state.definition import LoopDefinition
from orchestrator.system.git.repo import Repo


def find_protected_paths(project, metric, base_revision="HEAD", **settings):
    with Repo.discover(project.root) as repo:
        return find_scorers(repo, LoopDefinition("tune", metric=metric, **settings), base_revision, "HEAD").paths


@pytest.mark.parametrize(
    ("metric", "scorer_files", "other_files"),
    [
        (
            "python tools/run.py",
            {
                "tools/run.py": "import time\nfrom lab import score\n",
                "src/lab/__init__.py": "",
                "src/lab/score.py": "from . import norm\n",
                "src/lab/norm.py": "",
            },
            {"src/lab/time.py": ""},
        ),
        ("python -c 'import score; print(score.VALUE)'", {"score.py": ""}, {"app.py": ""}),
        ("python -m lab", {"lab/__main__.py": "import_module('score')\n", "score.py": ""}, {"lab/app.py": ""}),
        (
            "node run.js",
            {"run.js": "import './lib'\n", "lib/index.js": "export * from '../score.js'\n", "score.ts": ""},
            {"app.js": ""},
        ),
        ("ruby run.rb", {"run.rb": "require_relative 'score'\n", "score.rb": ""}, {"app.rb": ""}),
        ("sh ci/run.sh", {"ci/run.sh": '. "$(dirname "$0")/lib.sh"\nscore\n', "ci/lib.sh": ""}, {"app.sh": ""}),
        ("time python app.py", {}, {"app.py": "import helper\n", "helper.py": ""}),
    ],
)
def test_script_and_imports_are_protected(project, metric, scorer_files, other_files):
    project.commit(scorer_files | other_files)

    assert find_protected_paths(project, metric) == set(scorer_files)


@pytest.mark.parametrize(
    ("settings", "expected_paths"),
    [
        ({"goal": "Tune model.py"}, {"train.py", "score.py"}),
        ({"goal": "Tune train.py"}, {"train.py", "model.py", "score.py"}),
        ({"allow_edit": ("train.py",)}, {"model.py", "score.py"}),
    ],
)
def test_exemption_does_not_extend_to_imports(project, settings, expected_paths):
    project.commit({"train.py": "import model\n", "model.py": "import score\n", "score.py": ""})

    assert find_protected_paths(project, "python train.py", **settings) == expected_paths


def test_new_file_is_protected_only_if_scorer_imports_it(project):
    project.commit({"train.py": "import model, statistics\n", "model.py": ""})
    project.commit({"statistics.py": "", "model.py": "import helper\n", "helper.py": ""})

    paths = find_protected_paths(project, "python train.py", "HEAD~", goal="Tune model.py")

    assert paths == {"train.py", "statistics.py"}


@pytest.mark.parametrize(
    ("goal", "is_named"),
    [
        ("Tune src/lab/loss.py.", True),
        ("Tune loss.py, please", True),
        ("Tune lab.loss", True),
        ("Tune `loss`", True),
        ("Tune anything in src/", True),
        ("Lower the loss.", False),
        ("Tune val_loss.py", False),
        ("Tune other/loss.py", False),
    ],
)
def test_goal_names_file_only_explicitly(goal, is_named):
    assert is_named_by_goal("src/lab/loss.py", goal) is is_named
