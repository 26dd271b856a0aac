"""The wheel is complete, and the lock file matches the declared dependencies."""

import subprocess
import sys
import tomllib
from itertools import chain
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.conftest import REAL_ENVIRONMENT

CHECKOUT = Path(__file__).resolve().parents[1]


def run_pip(python, *args):
    """Run pip with the developer's environment, which has the registry settings."""
    result = subprocess.run([python, "-I", "-m", "pip", *args], env=REAL_ENVIRONMENT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_lock_file_satisfies_every_declared_dependency():
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    pins = [Requirement(line) for line in (CHECKOUT / "requirements-dev.lock").read_text().splitlines()]
    versions = {canonicalize_name(pin.name): str(pin.specifier).removeprefix("==") for pin in pins}
    versions[project["name"]] = project["version"]

    for dependency in chain(project["dependencies"], *project["optional-dependencies"].values()):
        requirement = Requirement(dependency)
        version = versions.get(canonicalize_name(requirement.name))
        assert version is not None, f"{dependency} is not locked: run `make lock`"
        assert version in requirement.specifier, f"{dependency} is locked at {version}: run `make lock`"


@pytest.mark.packaging  # Installing needs the network.
def test_demo_works_from_wheel_alone(tmp_path):
    venv = tmp_path / "venv"
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    run_pip(venv / "bin/python", "wheel", "--no-deps", "--wheel-dir", tmp_path, CHECKOUT)
    (wheel,) = tmp_path.glob("*.whl")
    run_pip(venv / "bin/python", "install", wheel)

    demo = subprocess.run([venv / "bin/orchestrator", "demo"], cwd=tmp_path, capture_output=True, text=True)

    assert demo.returncode == 0, demo.stderr
    state_file = Path(demo.stdout.rpartition("The state file: ")[2].strip())
    assert 'status: "done"' in state_file.read_text()
    assert str(CHECKOUT) not in state_file.read_text()
