"""Parsing of any configuration file into flat settings: a dotted key that starts with the tool, and a list of words."""

import re
from collections.abc import Iterator
from typing import TypeAlias

from orchestrator.checks import path_patterns

Settings: TypeAlias = dict[str, list[str]]

# These rewrites give a setting the same key in every file that can contain it.
_KEY_ALIASES = (
    (
        r"^pyproject\.(tool\.)?|^(setup|tox|pytest)\.(?=tool:|pytest\.|coverage:|testenv)(tool:)?|^package\.(?=jest|mocha|nyc|c8)",
        "",
    ),
    (r"^pytest\.ini_options\.", "pytest."),
    (r"^coverage(rc\.(coverage:)?|:)", "coverage."),
    (r"^(mocha|nyc|c8)rc\.", r"\1."),
    (r"^vite(st)?\.(.*\.)?test\.", "vitest."),
)


def parse_settings(path: str, text: str) -> Settings | None:
    """Return the settings in `text`, in the format that `path` implies, or None if it does not parse."""
    name = path_patterns.get_file_name(path)
    try:
        tree = _parse_file(name, text)
    except (ValueError, RecursionError):
        return None
    settings: Settings = {}
    tool = name.lstrip(".").partition(".")[0]
    for key, words in _flatten_tree(tool, tree):
        for pattern, replacement in _KEY_ALIASES:
            key = re.sub(pattern, replacement, key)
        settings.setdefault(key, []).extend(words)
    return settings


def _parse_file(name: str, text: str) -> object:
    if name.endswith(".toml"):
        import tomllib

        return tomllib.loads(text)
    if name.endswith((".ini", ".cfg", ".coveragerc")):
        return _parse_ini(text)
    if name.endswith((".yml", ".yaml")):
        return _parse_yaml(text)
    if name == "mocha.opts":
        return {"opts": text}
    if name == "package.json":
        import json

        return json.loads(text)
    from orchestrator.ratchet.suites.config.script import parse_config_script

    if path_patterns.get_language(name):
        return parse_config_script(text)
    # JSON with comments parses as a JavaScript expression.
    expression = text.strip() or "{}"
    return parse_config_script(f"({expression}\n)")


def _parse_ini(text: str) -> object:
    import configparser

    parser = configparser.ConfigParser(interpolation=None, strict=False, allow_no_value=True)
    try:
        parser.read_string(text)
    except (configparser.Error, AttributeError) as error:
        raise ValueError from error
    tree = {}
    for section in parser.sections():
        tree[section] = {key: _parse_ini_value(section, key, value or "") for key, value in parser[section].items()}
    return tree


def _parse_ini_value(section: str, key: str, value: str) -> object:
    if key in ("addopts", "commands"):
        return value
    if key == "filterwarnings":
        return value.strip().splitlines()
    item_pattern = r"\S+" if "pytest" in section else r"[^,\s][^,\n]*"
    return re.findall(item_pattern, value)


def _parse_yaml(text: str) -> object:
    import yaml

    try:
        return yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise ValueError from error


def _flatten_tree(tool: str, tree: object) -> Iterator[tuple[str, list[str]]]:
    pending, visited_ids = [(tool, tree)], set()
    while pending:
        key, value = pending.pop()
        if isinstance(value, bool):
            yield key, [str(value).lower()]
        elif not isinstance(value, dict | list):
            yield key, [str(value)]
        elif id(value) not in visited_ids:  # YAML aliases can form a cycle.
            visited_ids.add(id(value))
            if isinstance(value, dict):
                pending += [(f"{key}.{name}", child) for name, child in value.items()]
            else:
                yield key, []
                pending += [(key, child) for child in reversed(value)]
