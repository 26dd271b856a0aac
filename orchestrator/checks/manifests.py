"""Separate a project manifest's test settings, which are test infrastructure, from its build settings."""

import configparser
import json
import re
import tomllib
from collections.abc import Collection, Mapping
from typing import Any

from orchestrator.system.files import decode_text

MANIFEST_NAMES = ("pyproject.toml", "setup.cfg", "package.json", "Cargo.toml")

_BUILD_TOOLS = re.compile(r"setuptools.*|poetry|hatch|flit|pdm|uv|maturin|scikit-build|cibuildwheel|bumpversion")
_BUILD_SECTIONS = re.compile(r"metadata|options.*|bdist.*|egg_info|DEFAULT")
_NODE_KEYS = ("jest", "vitest", "mocha", "ava", "tap", "nyc", "c8", "eslintConfig", "eslintIgnore", "prettier", "xo")
_CARGO_KEYS = ("dev-dependencies", "lints", "test", "autotests", "doctest", "harness", "default-members")


def extract_test_settings(name: str, content: bytes | None, script_names: Collection[str]) -> object:
    """Return a comparable value for the test settings of the manifest `name`, or its text if it does not parse.

    `script_names` are the package.json scripts that the check executes.
    """
    text = decode_text(content or b"")
    try:
        if name == "package.json":
            return _extract_node_settings(json.loads(text or "{}"), script_names)
        if name == "setup.cfg":
            return _extract_setup_cfg_settings(text)
        if name == "Cargo.toml":
            return _extract_cargo_settings(tomllib.loads(text))
        tools = tomllib.loads(text).get("tool", {})
        return {tool: settings for tool, settings in tools.items() if not _BUILD_TOOLS.fullmatch(tool)}
    except (ValueError, AttributeError, configparser.Error):
        return text


def _extract_node_settings(package: Mapping[str, Any], script_names: Collection[str]) -> object:
    scripts = {name: command for name, command in package.get("scripts", {}).items() if name in script_names}
    return scripts, [package.get(key) for key in (*_NODE_KEYS, "workspaces")]


def _extract_setup_cfg_settings(text: str) -> object:
    parser = configparser.RawConfigParser(strict=False)
    parser.read_string(text)
    return {name: dict(section) for name, section in parser.items() if not _BUILD_SECTIONS.fullmatch(name)}


def _extract_cargo_settings(manifest: Mapping[str, Any]) -> object:
    tables = [manifest, *(manifest.get(name, {}) for name in ("package", "lib", "workspace"))]
    return [table.get(key) for table in tables for key in _CARGO_KEYS]
