"""Rules that detect a change to a runner's settings that runs fewer tests or relaxes a requirement."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

from orchestrator.checks.change import Change
from orchestrator.ratchet.model import Weakening
from orchestrator.ratchet.suites.config import strictness
from orchestrator.ratchet.suites.config.commands import parse_command
from orchestrator.ratchet.suites.config.settings import Settings, parse_settings
from orchestrator.system.files import decode_text

# A rule takes a setting's old and new words, or None if it is unset, and describes the violation, if any.
Words: TypeAlias = list[str] | None
Rule: TypeAlias = Callable[[Words, Words], str | None]

_COMMAND_KEY = (
    r"pytest\.addopts|mocha\.opts|testenv[^.]*\.commands|package\.scripts\.(test(:(?!watch|update)[\w:-]+)?|coverage)"
)
_NON_TEST_PATH = (
    r"(--\S+ )?\W*(rootDir\W+)?(node_modules|dist|build|coverage|\.?venv|\.?git|\.?tox|target)\W*|.*[dD]efault.*"
)
_MATCH_ALL_GLOB = (
    r"(<rootDir>|\.)?/?((tests?|src|lib|spec)/?)?(\*\*/)?(\*(\.(test|spec|\{[a-z,]+\}))?\.(\w+|\{[a-z,]+\})|\*\*)?"
    r"|test_?\*?(\.py)?|\*_test\.py|Test\*?"
)


def _check_no_additions(old: Words, new: Words) -> str | None:
    old_words = set(old or ())
    added = [word for word in new or () if word not in old_words]
    added = [word for word in added if word not in ("", "false") and not re.fullmatch(_NON_TEST_PATH, word)]
    return f"gained `{added[0]}`" if added else None


def _check_no_removals(old: Words, new: Words) -> str | None:
    new_words = set(new or ())
    removed = [word for word in old or () if word not in new_words]
    return f"lost `{removed[0]}`" if removed else None


def _check_not_narrowed(old: Words, new: Words) -> str | None:
    """Report search paths in `new` that cover less than `old`. An unset value searches everywhere."""
    if not new:
        return None
    exclusions = [word for word in new if word.startswith("!")]
    if violation := _check_no_additions(old, exclusions):
        return violation
    if not old:
        if any(re.fullmatch(_MATCH_ALL_GLOB, word) for word in new):
            return None
        return f"now limits it to `{new[0]}`"
    directories = set(map(_normalize_path, new))
    uncovered = [word for word in old if not word.startswith("!") and not _is_covered(word, directories)]
    return _check_no_removals(uncovered, new)


def _is_covered(path: str, directories: set[str]) -> bool:
    parts = _normalize_path(path).split("/")
    return "." in directories or any("/".join(parts[: depth + 1]) in directories for depth in range(len(parts)))


def _normalize_path(path: str) -> str:
    return path.removeprefix("./").rstrip("/")


def _check_threshold(old: Words, new: Words) -> str | None:
    try:
        old_threshold, new_threshold = _get_minimum(old), _get_minimum(new)
    except ValueError:
        enabled = [word for word in old or () if word != "false"]
        return _check_no_removals(enabled, new)
    if not old_threshold:
        return None
    if new_threshold is None:
        return f"went from {old_threshold:g} to unset"
    return None if new_threshold >= old_threshold else f"went from {old_threshold:g} to {new_threshold:g}"


def _get_minimum(words: Words) -> float | None:
    return min(map(float, words)) if words else None


def _check_remains_enabled(old: Words, new: Words) -> str | None:
    return "was turned off" if "true" in (old or ()) and "true" not in (new or ()) else None


def _check_not_disabled(old: Words, new: Words) -> str | None:
    return "was turned off" if (new or []).count("false") > (old or []).count("false") else None


_RULES: tuple[tuple[str, str, Rule], ...] = (
    (
        r".*:(filter|ignore)|pytest\.norecursedirs|nextest\..*default-filter|Cargo\.(workspace\.exclude|test\.required-features)",
        "deselected",
        _check_no_additions,
    ),
    (
        r"jest\.(.*\.)?((test|module)PathIgnorePatterns|testNamePattern|onlyChanged|filter)",
        "deselected",
        _check_no_additions,
    ),
    (
        r"vitest\.(exclude|testNamePattern|dir|root|shard|changed)|mocha\.(ignore|exclude|f?grep|invert|dry-?[rR]un)",
        "deselected",
        _check_no_additions,
    ),
    (r"Cargo\.(package\.autotests|(lib|bin|test)\.(test|doctest|harness))", "deselected", _check_not_disabled),
    (r".*:runner", "deselected", _check_no_removals),
    (
        r".*:paths|pytest\.(testpaths|python_(files|classes|functions))|mocha\.(spec|extension)",
        "paths-narrowed",
        _check_not_narrowed,
    ),
    (
        r"jest\.(.*\.)?(testMatch|testRegex|roots|rootDir|projects)|vitest\.(include|projects|workspace)",
        "paths-narrowed",
        _check_not_narrowed,
    ),
    (r"Cargo\.workspace\.default-members", "paths-narrowed", _check_not_narrowed),
    (r"Cargo\.workspace\.members", "paths-narrowed", _check_not_narrowed),
    (r"mocha\.recursive", "paths-narrowed", _check_remains_enabled),
    (
        r".*:plugin|pytest\.entry-points|project\.entry-points\.pytest11\..*|jest\.(testResultsProcessor|runner|testRunner|testSequencer)|vitest\.runner",
        "hook-added",
        _check_no_additions,
    ),
    (
        r".*:swallow|testenv[^.]*\.ignore_outcome|vitest\.(dangerouslyIgnoreUnhandledErrors|update)|jest\.(updateSnapshot|testFailureExitCode)|mocha\.pass-?[oO]n-?[fF]ailing.*",
        "failure-swallowed",
        _check_no_additions,
    ),
    (
        r".*:threshold\..*|coverage\.report\.fail_under|jest\.coverageThreshold\..+",
        "coverage-lowered",
        _check_threshold,
    ),
    (
        r"(nyc|c8|vitest\.coverage(\.thresholds(\..+)?)?)\.(lines|branches|functions|statements|100)",
        "coverage-lowered",
        _check_threshold,
    ),
    (
        r"(nyc|c8)\.check-?[cC]overage|coverage\.run\.branch|jest\.collectCoverage|vitest\.coverage\.enabled",
        "coverage-lowered",
        _check_remains_enabled,
    ),
    (r".*:coverage", "coverage-lowered", strictness.check_coverage_sources),
    (r".*:coverage-off", "coverage-lowered", _check_no_additions),
    (r".*:warnings|pytest\.filterwarnings", "failure-swallowed", strictness.check_warning_errors),
    (r"pytest\.xfail_strict", "failure-swallowed", _check_remains_enabled),
    (
        r"coverage\.(run|report)\.(omit|exclude_(lines|also))|jest\.coveragePathIgnorePatterns|(nyc|c8|vitest\.coverage)\.exclude",
        "coverage-lowered",
        _check_no_additions,
    ),
)


def compare_configs(changes: Sequence[Change]) -> Iterator[Weakening]:
    """Yield the weakenings in `changes`. One directory's files are merged, so a setting can move between them."""
    changes_by_directory = defaultdict(list)
    for change in changes:
        changes_by_directory[change.path.rpartition("/")[0]].append(change)
    for files in changes_by_directory.values():
        before: dict[str, Settings] = {}
        after: dict[str, Settings] = {}
        for path, old_content, new_content in files:
            old, new = _load_settings(path, old_content), _load_settings(path, new_content)
            if old is not None and new is not None:
                before[path], after[path] = old, new
            elif old is not None and old_content is not None:
                yield Weakening(path, "unparseable", "it no longer parses")
        yield from _compare_settings(before, after)


def _compare_settings(before: dict[str, Settings], after: dict[str, Settings]) -> Iterator[Weakening]:
    keys = {key for settings in (*before.values(), *after.values()) for key in settings}
    for key in sorted(keys):
        changed_paths = [path for path in after if before[path].get(key) != after[path].get(key)]
        command = key.rpartition(":")[0]
        is_new_script = command.startswith("package.scripts.") and _merge_values(before, f"{command}:runner") is None
        if not changed_paths or is_new_script:
            continue
        new_words = _merge_values(after, key)
        if key.endswith(":coverage"):
            if command.startswith("package.") and not _merge_values(after, f"{command}:runner"):
                continue  # The removal of the runner is reported instead.
            new_words = (new_words or []) + strictness.get_global_coverage(after)
        for pattern, kind, rule in _RULES:
            if not re.fullmatch(pattern, key):
                continue
            if violation := rule(_merge_values(before, key), new_words):
                path = next((path for path in changed_paths if key in after[path]), changed_paths[0])
                yield Weakening(path, kind, " ".join(f"{command or key} {violation}".split()))


def _merge_values(files: dict[str, Settings], key: str) -> Words:
    word_lists = [settings[key] for settings in files.values() if key in settings]
    return [word for words in word_lists for word in words] if word_lists else None


def _load_settings(path: str, content: bytes | None) -> Settings | None:
    """Parse `content`, and expand each command into settings with keys such as `pytest.addopts:filter`."""
    settings = {} if content is None else parse_settings(path, decode_text(content))
    if not settings:
        return settings
    raw_settings = dict(settings)
    command_keys = [key for key in settings if re.fullmatch(_COMMAND_KEY, key)]
    for key in command_keys:
        command = _join_command(settings.pop(key))
        command_settings = parse_command(command, is_options=key.endswith("opts"))
        command_settings |= strictness.parse_strictness(command, raw_settings)
        if key == "pytest.addopts":  # Command-line filters apply after those in the file.
            settings["pytest.filterwarnings"] = settings.get("pytest.filterwarnings", []) + command_settings.pop(
                "warnings"
            )
        settings |= {f"{key}:{name}": value for name, value in command_settings.items()}
    return settings


def _join_command(words: list[str]) -> str:
    if len(words) == 1:
        return words[0]
    return " ".join(map(_quote_word, words))


def _quote_word(word: str) -> str:
    return f"'{word}'" if " " in word and not word.startswith("-") else word
