import click
import pytest

from orchestrator.cli.options import add_setting_options
from orchestrator.config.settings import Settings, load_config
from orchestrator.config.toggles import load_toggles
from orchestrator.state import codec
from orchestrator.state.definition import SETTINGS, LoopDefinition
from orchestrator.state.layout import CONFIG_FILE, TOGGLES_FILE
from orchestrator.system.errors import OrchestratorError

ENCODERS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16-no-bom": lambda text: text.encode("utf-16-le"),
    "pasted": lambda text: f"```yaml\n{text}```\n".replace(" ", "\xa0").encode(),
    "tab-after-colon": lambda text: text.replace(": ", ":\t").encode(),
}
ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))


@pytest.mark.parametrize("encode", ENCODERS.values(), ids=ENCODERS)
@pytest.mark.usefixtures("no_user_config")
def test_config_and_toggles_load_in_any_encoding(project, encode):
    project.write({CONFIG_FILE: encode("check: true\nmax_time: 1h30m\n"), TOGGLES_FILE: encode("design_critic: on\n")})

    assert load_config(project.root).get_explicit_values() == {"check": ("true",), "max_time": 5400}
    assert load_toggles(project.root)["design_critic"].level == "on"


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("cap: 3\nmax_cots: 5", 'line 2: unknown key "max_cots". did you mean "max_cost"?'),
        ("loops:\n  lint:\n    Cap: 2", 'line 3: unknown key "Cap". did you mean "cap"?'),
        ("cap: 0", "line 1: `cap` must be above zero"),
        ("max_cost:", "`max_cost` must be a number"),
        ("max_cost: inf", "`max_cost` must be a finite number"),
        ("timeout: 30", "must be a duration such as 90s"),
        ("cap: 1\ncap: 2", 'line 2: "cap" is given twice, first on line 1'),
        ("loops:\n\tlint: {}", "line 2: a tab is used to indent"),
        ("- cap", "the file must be a mapping of `key: value` lines"),
        ("check: [", "not valid YAML"),
        ("format: 2", "upgrade"),
        ("cap: 1\ntester: claude", "line 2: `tester` must be `none`"),
        pytest.param(ALIAS_BOMB, "limit of 200,000 values", id="alias-bomb"),
        pytest.param("check: " + "[" * 5000, "limit of 100", id="deep"),
        pytest.param("#" * 3_000_000, "limit of 2 MiB", id="oversized"),
    ],
)
def test_config_error_names_line_and_cause(project, text, expected_message):
    project.write({CONFIG_FILE: text})

    with pytest.raises(OrchestratorError) as error_info:
        load_config(project.root)

    assert expected_message in f"{error_info.value.message} {error_info.value.hint}"


@pytest.mark.parametrize(
    ("value", "level"),
    [("ON", "on"), ("'on'", "on"), ("Off", "off"), ("report_only", "report-only"), ("Report-Only", "report-only")],
)
def test_toggle_accepts_alias(project, value, level):
    project.write({TOGGLES_FILE: f"design_critic: {value}\n"})

    result = project.run_cli("toggles", "--json")

    assert result.json["design_critic"] == {"level": level, "source": f"{TOGGLES_FILE}, line 1"}
    assert result.stderr == ""


def test_invalid_toggle_warns_only_for_known_key(project):
    project.write({TOGGLES_FILE: "design_critic: yes\nunknown: maybe\n"})

    result = project.run_cli("toggles", "--json")

    assert {toggle["level"] for toggle in result.json.values()} == {"off"}
    assert result.stderr.count("\n") == 1
    assert "design_critic" in result.stderr


def test_unreadable_toggles_file_turns_loops_off(project):
    project.write({TOGGLES_FILE: "design_critic: [on\n"})

    toggle = project.run_cli("toggles", "--json").json["design_critic"]

    assert toggle["level"] == "off"
    assert toggle["source"].startswith(f"unreadable: {TOGGLES_FILE}")


def test_loop_secrets_add_to_top_level_secrets(project):
    project.write({CONFIG_FILE: "secrets: A\nloops: {one: {secrets: B}}"})
    assert load_config(project.root).get_loop_settings("one").secrets == ("A", "B")


@pytest.mark.parametrize("key", SETTINGS)
def test_setting_declaration_generates_config_key_and_flag(key):
    setting = SETTINGS[key]

    assert Settings.model_fields[key].description == setting.description
    if setting.has_flag:
        (option,) = click.command()(add_setting_options(key)(lambda: None)).params
        assert option.opts == ["--" + key.replace("_", "-")]
        assert option.is_flag or option.metavar


def test_every_setting_except_the_transient_ones_is_stored():
    stored_keys = codec.serialize(LoopDefinition("x"), include_defaults=True).keys()

    assert SETTINGS.keys() - stored_keys == {"dry_run", "tester"}
