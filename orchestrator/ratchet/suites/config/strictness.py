"""Settings that can fail a run only while they are enabled: coverage, and warnings as errors."""

import re

from orchestrator.ratchet.suites.config.settings import Settings

_COVERAGE_ON = (
    r"(?<!\S)(?:--(?:coverage(?:\.enabled)?|collect-?[cC]overage|experimental-test-coverage)(?:=true)?(?! false)"
    r"|(?:\S*bin/)?(?:nyc|c8)|coverage run)(?!\S)"
)
_COVERAGE_SOURCE = r"(?<!\S)--cov(?:[= ]+([^\s-]\S*))?(?!\S)"
_COVERAGE_OFF = r"--no-coverage|--(?:coverage(?:\.enabled)?|collect-?[cC]overage|check-coverage)[= ]false|--cov-reset"
_WARNING_FILTER = r"(?<!\S)(?:-W ?|--pythonwarnings[= ]|PYTHONWARNINGS=)['\"]?([^\s'\"]+)|-p ?(no:warnings)"
_IGNORE_ALL_FILTER = r"(ignore|default|always|once|module)(:+(\.\*)?:*(Warning)?:*)?|no:warnings"
_ALL_SOURCES = "."


def parse_strictness(command: str, scripts: Settings) -> Settings:
    """Return the coverage and warning settings of `command`. Coverage includes the `scripts` that it calls."""
    reachable_commands, pending = {command}, [command]
    while pending:
        names = re.findall(r"(?:npm|yarn|pnpm|bun) (?:run(?:-script)? )?(?:-\S+ )*([\w:-]+)", pending.pop())
        called_commands = {
            body for name in names for body in scripts.get(f"package.scripts.{name}", ())
        } - reachable_commands
        reachable_commands |= called_commands
        pending += called_commands
    combined_text = "\n".join(sorted(reachable_commands))
    coverage_sources = [source.strip("'\"") or _ALL_SOURCES for source in re.findall(_COVERAGE_SOURCE, combined_text)]
    if re.search(_COVERAGE_ON, combined_text):
        coverage_sources.append(_ALL_SOURCES)
    return {
        "coverage": coverage_sources,
        "coverage-off": re.findall(_COVERAGE_OFF, command),
        "warnings": ["".join(groups) for groups in re.findall(_WARNING_FILTER, command)],
    }


def get_global_coverage(files: dict[str, Settings]) -> list[str]:
    """Return the sources whose coverage `files` enable for every test command."""
    coverage_sources = []
    for settings in files.values():
        coverage_sources += settings.get("pytest.addopts:coverage", [])
        if any("true" in settings.get(key, ()) for key in ("jest.collectCoverage", "vitest.coverage.enabled")):
            coverage_sources.append(_ALL_SOURCES)
    return coverage_sources


def check_coverage_sources(old: list[str] | None, new: list[str] | None) -> str | None:
    """Report a source that was removed or narrowed. Replacing one is allowed, because packages move."""
    old_sources, new_sources = set(old or ()), set(new or ())
    if old_sources and not new_sources:
        return "no longer measures coverage"
    if _ALL_SOURCES in new_sources:
        return None
    for removed_source in sorted(old_sources - new_sources - {_ALL_SOURCES}):
        if all(source.startswith((f"{removed_source}/", f"{removed_source}.")) for source in new_sources - old_sources):
            return f"no longer measures the coverage of all of `{removed_source}`"
    return None


def check_warning_errors(old: list[str] | None, new: list[str] | None) -> str | None:
    """Report a removed `error` filter. The last matching filter wins, and ignoring one warning is allowed."""
    new_filters = _get_error_filters(new)
    removed_filters = [
        warning_filter
        for warning_filter in _get_error_filters(old)
        if warning_filter not in new_filters and "error" not in new_filters
    ]
    return f"no longer treats warnings as errors, as `{removed_filters[0]}` did" if removed_filters else None


def _get_error_filters(filters: list[str] | None) -> list[str]:
    errors: list[str] = []
    for warning_filter in filters or ():
        if re.fullmatch(_IGNORE_ALL_FILTER, warning_filter):
            errors = []
        elif warning_filter.startswith("error"):
            errors.append(re.sub(r"(::Warning|:+)$", "", warning_filter))
    return [] if "no:warnings" in (filters or ()) else errors
