"""Every later release keeps the interface that a release offered to scripts, plugins and templates."""

import re

import pytest

import orchestrator
from tests.formats import surface, tours
from tests.formats.surface import find_breaking_changes, read_pinned_entries


@pytest.mark.parametrize("interface", surface.DECLARED_INTERFACES)
def test_declared_interface_is_compatible(release, interface):
    entries = set(surface.DECLARED_INTERFACES[interface]())

    assert find_breaking_changes(read_pinned_entries(release, interface), entries) == []


@pytest.mark.long
@pytest.mark.parametrize("name", tours.TOURS)
def test_tour_with_released_templates_is_compatible(release, project, name):
    if not (release / "surface" / f"{name}.txt").exists():
        pytest.skip("this tour is newer than the release")

    assert find_breaking_changes(read_pinned_entries(release, name), tours.run_tour(name, project, release)) == []


def test_error_keeps_message_and_hint():
    error = orchestrator.OrchestratorError("what is wrong", "what to do")

    assert error.message == "what is wrong"
    assert error.hint == "what to do"


def build_attribute_probe(attributes, condition):
    """Return a template fragment that, if `condition` holds, prints each of `attributes` that is not a method."""
    lines = [f"{{% if {name} is not callable %}}<{name}> {{{{ {name} }}}}{{% endif %}}\n" for name in attributes]
    return f"{{% if {condition} %}}\n{''.join(lines)}{{% endif %}}\n"


def parse_probe_output(text):
    return set(re.findall(r"<([\w.]+)> ", text))


def test_prompt_override_can_read_released_attributes(release, project):
    attributes = {name for name in read_pinned_entries(release, "attributes") if not name.startswith("escalation.")}
    project.commit({f"{tours.OVERRIDES}/prompt.md.j2": build_attribute_probe(attributes, "state.iteration == 2")})

    result = project.run("echo $N > bugs", "--cap", "2")

    assert result.exit_code == 3, result.text
    assert attributes - parse_probe_output(project.read_prompt(2)) == set()


def test_state_file_override_can_read_released_attributes(release, project):
    attributes = read_pinned_entries(release, "attributes")
    template = (release / "templates" / "loop-state.md.j2").read_text() + build_attribute_probe(
        attributes, "escalation"
    )
    project.commit({f"{tours.OVERRIDES}/loop-state.md.j2": template})

    result = project.run("echo $N > bugs", "--cap", "1")

    assert result.exit_code == 3, result.text
    assert attributes - parse_probe_output(project.read_state_text()) == set()


def test_tours_cover_every_template_and_json_command(release):
    entries = "\n".join(file.read_text() for file in (release / "surface").iterdir())
    templates = [file.name for file in (release / "templates").iterdir()]
    commands = re.findall(r"^orchestrator (.+): takes --json$", entries, re.M)

    assert [name for name in templates if f"\n{name}: can be overridden" not in entries] == []
    assert [name for name in commands if not re.search(rf"^{name} --json[^:]*: [.\[]", entries, re.M)] == []


@pytest.mark.parametrize(
    ("new_entries", "expected"),
    [
        ({"run: takes --cap", "run: takes --new"}, []),
        ({"run: takes --cap", "run: requires --cap", "new: requires --flag"}, []),
        ({"run: takes --limit"}, ["removed run: takes --cap"]),
        ({"run: takes --cap", "run: requires --flag"}, ["new run: requires --flag"]),
    ],
)
def test_only_removals_and_new_requirements_are_breaking(new_entries, expected):
    assert find_breaking_changes({"run: takes --cap", "run: requires --cap"}, new_entries) == expected
