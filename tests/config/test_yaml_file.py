import pytest

from orchestrator.config.yaml_file import MAX_DEPTH, infer_scalar_types, parse_yaml
from orchestrator.system.errors import OrchestratorError


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", None),
        ("a: on\nb: 1.10\nc: ~\nd: '~'", {"a": "on", "b": "1.10", "c": None, "d": "~"}),
        ("---\n---\na: x\n---\n", {"a": "x"}),
        ("a: &n [x]\nb: *n", {"a": ["x"], "b": ["x"]}),
        ("a: &n x\nb: &n y\nc: *n", {"a": "x", "b": "y", "c": "y"}),
        ("a: &n {k: x, l: x}\nb: {<<: *n, l: y}", {"a": {"k": "x", "l": "x"}, "b": {"k": "x", "l": "y"}}),
        ("a: !!python/name:os.getcwd x", {"a": "x"}),
    ],
)
def test_parser_returns_strings_and_collections(text, expected):
    assert parse_yaml(text, "f").value == expected


def test_only_plain_scalars_get_json_types():
    assert infer_scalar_types(parse_yaml("[1, '1', true, on]", "f").value) == [1, "1", True, "on"]


@pytest.mark.parametrize(
    ("key_path", "line_number"), [(["a"], 1), (["a", 1], 3), (["a", 1, "missing"], 3), (["b", 0], 5), (["b", 0, 1], 5)]
)
def test_document_has_line_numbers(key_path, line_number):
    assert parse_yaml("a: &n\n  - x\n  - y\nb:\n  - *n\n", "f").get_line_number(key_path) == line_number


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("a: x\nb: *.py", "line 2: this is not valid YAML"),
        ("a: x\nb: *n", "line 2: *n names no earlier anchor"),
        ("a: &n [*n]", "line 1: *n names no earlier anchor"),
        ("a: x\n[b]: x", "line 2: a key must be plain text"),
        ("a: x\n---\nb: x", "a second document starts here"),
        pytest.param("- " * 100_000 + "x", "limit of 100", id="deep-block"),
        pytest.param("[" * (MAX_DEPTH + 2) + "]" * (MAX_DEPTH + 2), "limit of 100", id="deep-flow"),
    ],
)
def test_parser_rejects_invalid_document(text, expected_message):
    with pytest.raises(OrchestratorError) as error_info:
        parse_yaml(text, "f")

    assert expected_message in error_info.value.message


def test_value_limit_counts_expanded_aliases():
    text = "a: &n [x, y]\nb: *n"

    assert parse_yaml(text, "f", max_values=7).value["b"] == ["x", "y"]
    with pytest.raises(OrchestratorError, match=r"line 2: .* limit of 6 values"):
        parse_yaml(text, "f", max_values=6)
