"""The user file supplies defaults below the project file."""

from pathlib import Path

import pytest

from orchestrator.config.settings import get_user_config_path, load_config, read_config_document
from orchestrator.state.layout import CONFIG_FILE
from orchestrator.system.errors import OrchestratorError


def write_user_config(text):
    path = get_user_config_path()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def test_path_is_under_xdg_config_home(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))

    assert get_user_config_path() == tmp_path / "orchestrator/config.yml"


@pytest.mark.parametrize("config_home", ["", "relative"])
def test_path_defaults_to_home_directory(monkeypatch, config_home):
    monkeypatch.setenv("XDG_CONFIG_HOME", config_home)

    assert get_user_config_path() == Path.home() / ".config/orchestrator/config.yml"


def test_precedence_is_flag_then_project_file_then_user_file(project):
    write_user_config("agent: 'true'\ncheck: 'false'\ncap: 7\nno_progress: 7\nmax_tokens: 7\n")
    project.write({CONFIG_FILE: "cap: 8\nno_progress: 8\n"})

    definition = project.run_cli("run", "--dry-run", "--json", "--cap", "9").json["definition"]

    assert definition["cap"] == 9
    assert definition["no_progress"] == 8
    assert definition["max_tokens"] == 7


def test_sandbox_off_and_tester_none_are_accepted(project):
    write_user_config("sandbox: off\ntester: none\n")

    definition = project.run_cli("run", "--dry-run", "--json", "--agent", "true", "--check", "false").json["definition"]

    assert definition["sandbox"] is False
    assert "tester" not in definition


def test_project_file_can_disable_a_user_setting(project):
    write_user_config("sandbox: true\nno_proof: true\n")
    project.write({CONFIG_FILE: "sandbox: false\nrequire_proof: true\n"})

    assert load_config(project.root).get_explicit_values() == {
        "sandbox": False,
        "require_proof": True,
        "no_proof": False,
    }


def test_named_entries_merge_by_name(project):
    write_user_config("agents: {a: {use: user}, b: {use: user, model: m}}\nforge: gitea\n")
    project.write({CONFIG_FILE: "agents: {b: {use: project}}\n"})

    config = load_config(project.root)

    assert {name: agent.use for name, agent in config.agents.items()} == {"a": "user", "b": "project"}
    assert config.agents["b"].model is None
    assert config.forge == "gitea"


def test_secrets_of_both_files_add_up(project):
    write_user_config("secrets: A\nloops: {one: {secrets: C}}\n")
    project.write({CONFIG_FILE: "secrets: B\nloops: {one: {secrets: D}}\n"})

    assert load_config(project.root).get_loop_settings("one").secrets == ("A", "B", "C", "D")


def test_error_names_user_file_even_if_the_key_is_overridden(project):
    path = write_user_config("agent: a\n\ncap: 0\n")
    project.write({CONFIG_FILE: "cap: 1\n"})

    with pytest.raises(OrchestratorError) as error_info:
        load_config(project.root)

    assert error_info.value.message.startswith(f"{path}, line 3: `cap`")


def test_error_names_project_file(project):
    write_user_config("cap: 1\n")
    project.write({CONFIG_FILE: "\ncap: 0\n"})

    with pytest.raises(OrchestratorError) as error_info:
        load_config(project.root)

    assert error_info.value.message.startswith(f"{CONFIG_FILE}, line 2: `cap`")


def test_document_finds_the_file_that_supplies_a_key(project):
    path = write_user_config("cap: 1\nagents: {a: {use: x}}\n")
    project.write({CONFIG_FILE: "cap: 2\nagents: {b: {use: x}}\n"})

    document = read_config_document(project.root)

    assert document.find_source(["cap"]).name == CONFIG_FILE
    assert document.find_source(["agents", "a"]).name == str(path)


def test_verify_reports_line_number_in_user_file(project):
    path = write_user_config("agent: 'true'\ncheck: no-such-program\n")

    assert str(path) in project.run_cli("verify").text
