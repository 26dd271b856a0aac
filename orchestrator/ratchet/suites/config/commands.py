"""Translation of a test command line into the equivalent settings."""

import re
from collections import deque

from orchestrator.checks.shell import parse_shell
from orchestrator.ratchet.suites.config.settings import Settings

_RUNNER = r"py\.?test|jest|vitest|_?mocha|nyc|c8|ava|tape?|unittest|test|--test|test:\S+"
_NON_PATH_WORDS = frozenset({"run", "watch", "discover", "npx", "node", "python", "coverage"})
_MOCHA_INTERFACES = ("bdd", "tdd")  # In Mocha, `-u` selects one of these interfaces.
_EXIT_CODE_SUPPRESSION = r"\|\|\s*(true|:|exit 0|echo)|;\s*(true|exit 0)|(?m:^\s*-\s+\w)"

# Options that take a value, by the setting that they map to.
_OPTIONS_WITH_VALUE = {
    "filter": (
        "-k -m -t -g -f --grep --fgrep --testNamePattern --test-name-pattern --testPathPattern --testPathPatterns"
        " --shard --project --selectProjects --skip -c --config --rootdir --confcutdir -o --override-ini --dir"
    ),
    "ignore": "--deselect --ignore --ignore-glob --exclude --testPathIgnorePatterns --test-skip-pattern",
    "plugin": "-p --testResultsProcessor --runner --testRunner",
    "threshold": "--cov-fail-under --fail-under --lines --branches --functions --statements",
    "": (
        "-n -W -r -R -u --tb --maxfail --durations --timeout --cov --cov-report --cov-config --junitxml --junit-xml"
        " --import-mode --log-level --color --capture --basetemp --reporter --reporters --require --ui --slow"
        " --dist --maxWorkers --env --environment --import --loader"
    ),
}
_FILTER_FLAG = (
    r"--(co|collect-?only|lf|last-failed|sw|stepwise|setup-(only|plan)|fixtures|markers|version|help|noconftest|no-cov"
    r"|u|update\S*|snapshot-update|force-regen|onlyChanged|onlyFailures|changed\S*|listTests|invert|dry-run|no-run"
    r"|pass-on-failing-test-suite|suppress-tests-failed-exit-code|dangerouslyIgnoreUnhandledErrors)|-h"
)


def parse_command(command: str, *, is_options: bool) -> Settings:
    """Return the settings that `command` implies. With `is_options`, it omits the runner, as `addopts` does."""
    suppressions = [match[0].strip() for match in re.finditer(_EXIT_CODE_SUPPRESSION, command)]
    settings: Settings = {"swallow": suppressions}
    simple_commands = parse_shell(command).commands
    if is_options:
        _parse_arguments([word for simple_command in simple_commands for word in simple_command.words], settings)
        return settings
    for simple_command in simple_commands:
        _parse_arguments(_trim_to_runner(list(simple_command.words)), settings)
    return settings


def _trim_to_runner(words: list[str]) -> list[str]:
    """Return `words` from the test runner's name onward, or an empty list if none names a runner."""
    for index, word in enumerate(words):
        if _is_runner(word):
            return words[index:]
    return []


def _parse_arguments(command: list[str], settings: Settings) -> None:
    words = deque(command)
    while words:
        word = words.popleft()
        option, has_value, value = word.partition("=")
        if re.fullmatch(r"-[kmp][^=].*", word):
            option, has_value, value = word[:2], "=", word[2:]
        key = next((key for key, options in _OPTIONS_WITH_VALUE.items() if option in options.split()), None)
        is_snapshot_update = option == "-u" and not (words and words[0] in _MOCHA_INTERFACES)
        if re.fullmatch(_FILTER_FLAG, option) or is_snapshot_update:
            key, value = "filter", option
        elif key is not None:
            if not has_value:
                value = _pop_value(words)
            if key == "threshold":
                key = f"threshold.{option.lstrip('-')}"
            elif key == "plugin" and re.match(r"no:(?!python|unittest|cov|pytest_cov)|pytest", value):
                continue
            else:
                value = f"{option} {value}"
        elif _is_runner(word) and not (word == "test" and settings.get("runner")):
            key, value = "runner", "a test runner"
        elif not word.startswith(("-", "{")) and word not in _NON_PATH_WORDS and not word.isdigit():
            key, value = "paths", word
        if key:
            settings.setdefault(key, []).append(value)


def _pop_value(words: deque[str]) -> str:
    if words and not words[0].startswith("-"):
        return words.popleft()
    return ""


def _is_runner(word: str) -> bool:
    return bool(re.fullmatch(rf"(\S*bin/)?({_RUNNER})(\.js)?", word))
