"""Pin a release: run it, and save what it writes in `releases/VERSION/`.

When a release is made, install it with its extras, and from a checkout of the same commit run:

    python3 -m venv /tmp/release
    /tmp/release/bin/pip install '.[fleet,llm,surface]'
    python3 tests/formats/capture.py /tmp/release/bin/orchestrator

Commit the new directory, and never change it. The tests discover it. The capture starts a Temporal server, as
`make test-fleet` does, and needs `bwrap` on PATH (see `tests/sandbox/install.sh`).

To pin something new, first extend `scenarios.py` or `tours.py`. Never remove a step from a tour: its entries are
compared with those of every release.
"""

import inspect
import json
import os
import shutil
import socket
import sys
import tempfile
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from unittest.mock import patch

FORMATS_DIRECTORY = Path(__file__).resolve().parent
GIT_CONFIG = "[user]\nname = Test\nemail = test@example.invalid\n[init]\ndefaultBranch = main\n"
TEMPORARY_PREFIX = "orchestrator-capture-"
# The template expressions whose attributes an override may use.
TEMPLATE_EXPRESSIONS = ("state", "loop", "state.last", "state.last.call", "state.seen", "state.spend", "escalation")
IDENTITY_KEYS = ("identity", "binaryChecksum", "buildId")


def main(command):
    python = Path(command).absolute().with_name("python")
    if Path(sys.executable) != python or not sys.flags.safe_path:
        os.execv(python, [python, "-P", __file__, command])
    # Import the installed release before this checkout is on `sys.path`, so that the checkout cannot shadow it.
    __import__("orchestrator")
    sys.path.append(str(FORMATS_DIRECTORY.parents[1]))

    output_directory = FORMATS_DIRECTORY / "releases" / version("loop-orchestrator")
    if output_directory.exists():
        sys.exit(f"{output_directory} exists already, and a release is pinned only once.")
    with tempfile.TemporaryDirectory(prefix=TEMPORARY_PREFIX) as temporary_directory:
        release = Path(temporary_directory, "release")
        capture_templates(release)
        capture_repositories(release)
        capture_surface(release)
        capture_attributes(release)
        capture_fleet(release)
        for file in release.rglob("*.*"):
            reject_machine_values(file.name, file.read_text())
        shutil.copytree(release, output_directory)
    print(f"Wrote {output_directory}")


def capture_templates(release):
    from orchestrator.system.resources import get_data_directory

    for file in (*get_data_directory("templates").glob("*.j2"), *get_data_directory("templates").glob("*.css")):
        write_file(release / "templates" / file.name, file.read_text())


def capture_repositories(release):
    from tests.formats.scenarios import INITIAL_FILES, SCENARIOS
    from tests.formats.snapshots import save_snapshot

    for name, create_scenario in SCENARIOS.items():
        with create_temporary_project(files=INITIAL_FILES) as project:
            create_scenario(project)
            save_snapshot(project, release / "repositories" / name)


def capture_surface(release):
    from tests.formats import surface, tours

    for name, describe_interface in surface.DECLARED_INTERFACES.items():
        write_entries(release, name, describe_interface())
    for name in tours.TOURS:
        with create_temporary_project() as project:
            write_entries(release, name, tours.run_tour(name, project, release))


def capture_attributes(release):
    from orchestrator.system.templates import Templates

    render_patch = patch.object(Templates, "render", autospec=True, side_effect=Templates.render)
    with create_temporary_project() as project, render_patch as spy:
        project.run(":", "--cap", "1")
    last_call = [call for call in spy.call_args_list if call.kwargs.get("escalation")][-1]
    environment = last_call.args[0]._environment  # It may resolve attributes that the objects themselves lack.
    entries = []
    for expression in TEMPLATE_EXPRESSIONS:
        value = environment.compile_expression(expression)(**last_call.kwargs)
        entries += [f"{expression}.{name}" for name in list_attributes(value)]
    write_entries(release, "attributes", entries)


def list_attributes(value):
    """Return the public attributes of `value` that are not methods."""
    return [name for name, member in inspect.getmembers(value) if not name.startswith("_") and not callable(member)]


def capture_fleet(release):
    from tests.formats import fleet
    from tests.support.cluster import find_temporal

    find_temporal()  # Install it now: the test environment lacks the registry settings.
    with create_temporary_project() as project:
        entries, histories = fleet.run_fleet(project)
    write_entries(release, "fleet", entries)
    for name, events in histories.items():
        reject_machine_values(name, json.dumps(list(fleet.decode_payloads(events))))
        lines = ",\n".join(json.dumps(scrub_identities(event)) for event in events)
        text = f'{{"workflowId": {json.dumps(fleet.WORKFLOWS[name])}, "events": [\n{lines}\n]}}\n'
        write_file(release / "histories" / f"{name}.json", text)


def scrub_identities(value):
    """Remove the client identity (PID@HOST) from `value`, and the sticky queue name, which contains it."""
    if isinstance(value, list):
        return [scrub_identities(child) for child in value]
    if not isinstance(value, dict):
        return value
    if value.get("kind") == "TASK_QUEUE_KIND_STICKY":
        return value | {"name": "scrubbed"}
    return {key: "scrubbed" if key in IDENTITY_KEYS else scrub_identities(child) for key, child in value.items()}


@contextmanager
def create_temporary_project(**options):
    """Create a project with a minimal environment and a temporary HOME, as the tests have."""
    from tests.support.project import Project

    with tempfile.TemporaryDirectory(prefix=TEMPORARY_PREFIX) as temporary_directory:
        directory = Path(temporary_directory).resolve()
        write_file(directory / "home" / ".gitconfig", GIT_CONFIG)
        environment = {
            "HOME": str(directory / "home"),
            "TMPDIR": str(directory / "home"),
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "LANG": "C.UTF-8",
            "TZ": "UTC",
            "GIT_CONFIG_NOSYSTEM": "1",
        }
        with patch.dict(os.environ, environment, clear=True), Project.create(directory, **options) as project:
            yield project


def reject_machine_values(name, text):
    for value in (TEMPORARY_PREFIX, sys.prefix, str(FORMATS_DIRECTORY.parents[1]), f"@{socket.gethostname()}"):
        if value in text:
            sys.exit(f"{name} would contain {value}, so nothing was saved.")


def write_entries(release, name, entries):
    write_file(release / "surface" / f"{name}.txt", "".join(f"{entry}\n" for entry in sorted(set(entries))))


def write_file(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
