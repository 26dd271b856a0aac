"""Tests of the comparison between installed packages and the manifests and lock files of a change."""

import json
import time
import venv

import pytest

from orchestrator.system.git.repo import Repo
from orchestrator.system.git.snapshot import CLOCK_TICK_SECONDS
from orchestrator.system.git.worktree import WorkTree
from orchestrator.workspace.clean_inputs import select_clean_inputs
from orchestrator.workspace.inventory import FileInventory
from orchestrator.workspace.temporary_checkout import open_temporary_checkout
from tests.proof.assertions import assert_done
from tests.support.project import FIX_ALL

SITE_PACKAGES = ".venv/lib/python3.11/site-packages"
IGNORE_FILE = {".gitignore": "node_modules\n.venv\n"}


def build_distribution(name, version="1.0", requirements=(), site_directory=SITE_PACKAGES):
    metadata = "".join(f"Requires-Dist: {requirement}\n" for requirement in requirements)
    return {
        f"{site_directory}/../../../pyvenv.cfg": "",
        f"{site_directory}/{name}/__init__.py": "",
        f"{site_directory}/{name}-{version}.dist-info/METADATA": f"Name: {name}\nVersion: {version}\n{metadata}",
        f"{site_directory}/{name}-{version}.dist-info/RECORD": f"{name}/__init__.py,,\n",
    }


def build_node_package(name, version="1.0.0", **dependencies):
    manifest = {"name": name, "version": version, "dependencies": dependencies}
    return {f"node_modules/{name}/package.json": json.dumps(manifest)}


def build_manifest(**dependencies):
    return {"package.json": json.dumps({"dependencies": dependencies})}


def apply_change(project, base_files, head_files, user_packages, agent_packages=(), check=".venv/bin/python -m pytest"):
    """Commit `base_files` and `head_files`, install the packages, and return the inputs of a clean checkout."""
    project.commit(IGNORE_FILE | base_files)
    project.write(user_packages)
    project.commit(head_files)
    with Repo.discover(project.root) as repo:
        inventory = FileInventory(repo, "loop")
        if agent_packages:
            time.sleep(2 * CLOCK_TICK_SECONDS)
            with inventory.record_agent_turn():
                project.write(agent_packages)
        untracked_files = inventory.list_untracked_files(WorkTree(repo).current, "HEAD")
        inputs = select_clean_inputs(repo, untracked_files, "HEAD~", "HEAD", [check])
        return inputs, " ".join(inputs.describe_stale_inputs(repo.root))


@pytest.mark.parametrize(
    ("path", "template"),
    [
        ("requirements.txt", "Units==VERSION \\\n    --hash=sha256:0\n"),
        ("requirements/test.txt", "units>=VERSION  # A comment\n"),
        ("pyproject.toml", '[project]\ndependencies = ["units~=VERSION"]\n'),
        ("pyproject.toml", '[tool.poetry.dependencies]\nunits = "^VERSION"\n'),
        ("setup.py", 'setup(install_requires=["units==VERSION"])\n'),
        ("setup.cfg", "[options]\ninstall_requires =\n    units==VERSION\n"),
        ("uv.lock", '[[package]]\nname = "units"\nversion = "VERSION"\n'),
        ("Pipfile.lock", '{"default": {"units": {"version": "==VERSION"}}}'),
    ],
)
@pytest.mark.parametrize("installed_version", ["1.0", "2.0"])
def test_python_upgrade_must_be_installed(project, path, template, installed_version):
    base_files, head_files = ({path: template.replace("VERSION", version)} for version in ("1.0", "2.0"))

    _, message = apply_change(project, base_files, head_files, build_distribution("units", installed_version))

    assert ("but 1.0 is installed" in message) if installed_version == "1.0" else (message == "")


@pytest.mark.parametrize(
    ("path", "template"),
    [
        ("package.json", '{"dependencies": {"units": "^VERSION"}}'),
        ("package-lock.json", '{"packages": {"node_modules/units": {"version": "VERSION"}}}'),
        ("pnpm-lock.yaml", "packages:\n\n  units@VERSION:\n    resolution: {}\n"),
        ("yarn.lock", 'units@*:\n  version "VERSION"\n'),
        ("yarn.lock", '"units@npm:*":\n  version: VERSION\n'),
    ],
)
@pytest.mark.parametrize("installed_version", ["1.0.0", "2.0.0"])
def test_node_upgrade_must_be_installed(project, path, template, installed_version):
    base_files, head_files = ({path: template.replace("VERSION", version)} for version in ("1.0.0", "2.0.0"))
    installed_files = build_node_package("units", installed_version)

    _, message = apply_change(project, build_manifest(units="*") | base_files, head_files, installed_files)

    assert ("but 1.0.0 is installed" in message) if installed_version == "1.0.0" else (message == "")


def test_new_dependency_must_be_in_lock_file(project):
    base_files = build_manifest() | {"package-lock.json": '{"packages": {}}'}

    _, message = apply_change(project, base_files, build_manifest(units="^1"), {}, build_node_package("units"))

    assert "the lock file lacks the installed 1.0.0" in message


def test_mismatch_that_predates_the_change_is_ignored(project):
    head_files = {"requirements.txt": "units==2.0\nlegacy; python_version < '3'\n"}

    _, message = apply_change(project, {"requirements.txt": "units==2.0\n"}, head_files, build_distribution("units"))

    assert message == ""


@pytest.mark.parametrize(
    ("base_files", "head_files", "user_packages", "agent_packages"),
    [
        (
            build_manifest(),
            build_manifest(direct="^1"),
            build_node_package("tool"),
            build_node_package("direct", indirect="*") | build_node_package("indirect") | build_node_package("extra"),
        ),
        (
            {"requirements.txt": ""},
            {"requirements.txt": "direct\n"},
            build_distribution("tool"),
            build_distribution("direct", requirements=["indirect", "extra; extra == 'all'"])
            | build_distribution("indirect")
            | build_distribution("extra"),
        ),
    ],
)
def test_only_unneeded_agent_package_is_undeclared(project, base_files, head_files, user_packages, agent_packages):
    inputs, message = apply_change(project, base_files, head_files, user_packages, agent_packages)

    assert [package.name for package in inputs.undeclared_packages] == ["extra"]
    assert message == ""


def test_removed_dependency_is_installed_for_the_base_only(project):
    inputs, _ = apply_change(
        project, {"requirements.txt": "units\n"}, {"requirements.txt": ""}, build_distribution("units")
    )

    with Repo.discover(project.root) as repo, open_temporary_checkout(repo, "loop", inputs) as checkout:
        package_directory = checkout.relocation.root / SITE_PACKAGES / "units"
        checkout.checkout_tree("HEAD^{tree}")
        assert not package_directory.exists()
        checkout.checkout_tree("HEAD~^{tree}")
        assert (package_directory / "__init__.py").exists()


@pytest.mark.parametrize(("source", "is_reported"), [("import os, units\n", True), ("import units_local\n", False)])
def test_undeclared_external_package_is_reported_if_imported(project, source, is_reported):
    prefix = project.external_directory / "venv"
    packages = build_distribution("units", site_directory=prefix / "lib/python3.11/site-packages")

    _, message = apply_change(project, {}, {"calc.py": source}, {}, packages, check=f"{prefix}/bin/pytest")

    assert ("the code imports units" in message) == is_reported


@pytest.mark.long
@pytest.mark.parametrize(
    ("edit", "proof"), [("echo 'test -e node_modules/units' > use.sh", "unproven"), ("", "proven")]
)
def test_undeclared_package_is_a_doubt_only_if_the_check_needs_it(project, edit, proof):
    project.commit(
        IGNORE_FILE | build_manifest() | {"use.sh": "", "check.sh": "test ! -s bugs && eval $(cat use.sh)\n"}
    )
    install = "(mkdir -p node_modules/units; cd node_modules; echo {} > units/package.json; touch .package-lock.json)"

    result = project.run(f"{install}; {FIX_ALL}; {edit}", "--json")

    assert_done(result, proof=proof)
    assert ("It lacks units, which no manifest declares." in result.text) == (proof == "unproven")


def test_package_of_an_included_environment_is_installed(project, monkeypatch):
    prefix = project.external_directory / "venv"
    venv.create(prefix, symlinks=True)
    shared_directory = project.external_directory / "shared"
    project.write({shared_directory / "units-1.0.dist-info/METADATA": "Name: units\nVersion: 1.0\n"})
    project.write({next(prefix.glob("lib/*/site-packages")) / "shared.pth": f"{shared_directory}\n"})
    monkeypatch.setenv("PATH", f"{prefix}/bin", prepend=":")

    _, message = apply_change(project, {"requirements.txt": ""}, {"requirements.txt": "units\n"}, {}, check="pytest")

    assert message == ""
