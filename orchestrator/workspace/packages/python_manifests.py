"""Read the requirements that Python's manifests and lock files declare."""

import ast
import configparser
import json
import re
import tomllib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name


@dataclass(frozen=True)
class Declaration:
    """A requirement in the file `path`, which any one of `specifiers` satisfies."""

    path: str
    name: str
    specifiers: tuple[str, ...] = ("",)
    extras: frozenset[str] = frozenset()
    marker: str = ""
    is_required: bool = False  # False if an environment may lack it, like an extra, a group or a lock file's entry.


def parse_declarations(path: str, text: str) -> list[Declaration]:
    """Return the declarations in `text`, the content of `path`. A file that does not parse declares nothing."""
    name = path.rpartition("/")[2]
    with suppress(ValueError, SyntaxError, TypeError, AttributeError, KeyError, configparser.Error):
        if name == "pyproject.toml":
            return list(_parse_pyproject(path, tomllib.loads(text)))
        if name == "setup.py":
            return list(_parse_setup_script(path, text))
        if name in ("setup.cfg", "tox.ini"):
            return list(_parse_ini_file(path, text))
        if name in ("Pipfile", "Pipfile.lock"):
            tables = tomllib.loads(text) if name == "Pipfile" else json.loads(text)
            sections = ("packages", "dev-packages", "default", "develop")
            return [item for section in sections for item in _parse_table(path, tables.get(section, {}))]
        if name in ("uv.lock", "poetry.lock", "pdm.lock") or name.endswith(".toml"):
            return list(_parse_lock_file(path, tomllib.loads(text)))
        return list(parse_requirements(path, text.splitlines(), is_required=path == "requirements.txt"))
    return []


def parse_requirements(path: str, lines: Iterable[object], *, is_required: bool = False) -> Iterator[Declaration]:
    """Yield a declaration for each of `lines` that is a PEP 508 requirement, with or without pip's options."""
    for line in lines:
        egg_match = re.search(r"#egg=([\w.-]+)", str(line))
        text = egg_match[1] if egg_match else re.sub(r"(^|\s)(#|--|\\$).*", "", str(line)).strip()
        with suppress(InvalidRequirement):
            requirement = Requirement(text)
            extras = frozenset(map(canonicalize_name, requirement.extras))
            name, marker = canonicalize_name(requirement.name), str(requirement.marker or "")
            yield Declaration(path, name, (str(requirement.specifier),), extras, marker, is_required)


def _parse_pyproject(path: str, document: Mapping[str, Any]) -> Iterator[Declaration]:
    project, tools = document.get("project", {}), document.get("tool", {})
    yield from parse_requirements(path, project.get("dependencies", ()), is_required=path == "pyproject.toml")
    groups = (
        *project.get("optional-dependencies", {}).values(),
        *document.get("dependency-groups", {}).values(),
        *tools.get("pdm", {}).get("dev-dependencies", {}).values(),
        tools.get("uv", {}).get("dev-dependencies", ()),
        *(environment.get("dependencies", ()) for environment in tools.get("hatch", {}).get("envs", {}).values()),
    )
    for group in groups:
        yield from parse_requirements(path, group)
    poetry = tools.get("poetry", {})
    yield from _parse_table(path, poetry.get("dev-dependencies", {}))
    for group in (poetry, *poetry.get("group", {}).values()):
        yield from _parse_table(path, group.get("dependencies", {}))


def _parse_table(path: str, table: Mapping[str, Any]) -> Iterator[Declaration]:
    """Parse a table of Poetry or Pipenv, which maps each name to a constraint, its settings or a list of those."""
    for name, value in table.items():
        alternatives = value if isinstance(value, list) else [value]
        settings = [item if isinstance(item, dict) else {"version": item} for item in alternatives]
        constraints = (part for item in settings for part in re.split(r"\|+", str(item.get("version", "*"))))
        extras = frozenset(canonicalize_name(extra) for item in settings for extra in item.get("extras", ()))
        yield Declaration(path, canonicalize_name(name), tuple(map(_convert_constraint, constraints)), extras)


def _convert_constraint(constraint: str) -> str:
    """Convert Poetry's `^1.2`, `~1.2`, `1.2` or `*` to a PEP 440 specifier."""
    match = re.fullmatch(r"([~^]?) *(\d+(?:\.\d+)*)([\w.*]*)", constraint.strip())
    if match is None:
        return "" if constraint.strip() == "*" else constraint
    operator, release, suffix = match.groups()
    if not operator:
        return f"=={release}{suffix}"
    numbers = release.split(".")
    significant_length = next((index for index, number in enumerate(numbers, 1) if int(number)), len(numbers))
    prefix = numbers[: significant_length if operator == "^" else 2]
    return f">={release}{suffix},=={'.'.join(prefix)}.*"


def _parse_setup_script(path: str, text: str) -> Iterator[Declaration]:
    """Read the string literals in lists, since running the script would execute the agent's code."""
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.List | ast.Tuple):
            yield from parse_requirements(path, (item.value for item in node.elts if isinstance(item, ast.Constant)))


def _parse_ini_file(path: str, text: str) -> Iterator[Declaration]:
    parser = configparser.RawConfigParser(strict=False)
    parser.read_string(text)
    for section_name, section in parser.items():
        for key, value in section.items():
            if key in ("install_requires", "tests_require", "deps") or section_name == "options.extras_require":
                is_required = key == "install_requires" and path == "setup.cfg"
                yield from parse_requirements(path, value.splitlines(), is_required=is_required)


def _parse_lock_file(path: str, document: Mapping[str, Any]) -> Iterator[Declaration]:
    specifiers_by_name = defaultdict(list)
    for package in document.get("package") or document.get("packages") or ():
        is_local = not {"editable", "virtual"}.isdisjoint(package.get("source", {}))
        if "version" in package and not is_local:
            specifiers_by_name[canonicalize_name(package["name"])].append(f"=={package['version']}")
    for name, specifiers in specifiers_by_name.items():
        yield Declaration(path, name, tuple(specifiers))
