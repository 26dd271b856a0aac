"""Recognize the build files and the configuration of the programs that a check runs."""

import json
import re
from collections.abc import Collection

from orchestrator.checks.change import Change
from orchestrator.checks.entry_points import EntryPoints
from orchestrator.checks.path_patterns import get_file_name
from orchestrator.system.files import decode_text

# The build files that are not named after their tool. Both keys and values are regexes.
_BUILD_FILES_BY_TOOL = {
    "make": r"(GNUm|[Mm])akefile(\.(am|in))?|.+\.mk|configure\.ac|CMakeLists\.txt|.+\.cmake",
    "cmake|ctest|ninja": r"CMakeLists\.txt|.+\.cmake|CMake\w*Presets\.json",
    "meson|ninja": r"meson(\.build|\.options|_options\.txt)",
    "mvnw?": r"pom\.xml|(maven|jvm)\.config|testng\.xml|junit-platform\.properties",
    "gradlew?": r".+\.gradle(\.kts)?|gradle\.properties|testng\.xml|junit-platform\.properties",
    "ant": r"build\.xml",
    "sbt": r".+\.sbt",
    "bazel(isk)?": r"BUILD|WORKSPACE|.+\.(bazel|bzl)",
    "dotnet|msbuild": r".+\.(\w\wproj|slnx?|props|targets|runsettings)",
    "swift": r"Package\.swift",
    "mix": r"mix\.exs",
    "zig": r"build\.zig",
    "rake": r".+\.rake",
    "php|composer|phpunit|pest|paratest": r"composer\.json|phpunit(\.dist)?\.xml(\.dist)?",
    "pnpm|turbo|nx|lerna": r"pnpm-workspace\.yaml",
}
# By convention `TOOL.xml`, `.TOOL.yml`, `TOOL.config.js`, `.TOOLrc` and `.TOOL/config.toml` configure TOOL.
_CONFIG_FORMAT = r"(jsonc?|ya?ml|toml|xml|ini|cfg|conf|neon|properties)"
_CONFIG_PATH = re.compile(
    rf"(?:^|/)(?:\.?([\w-]+?)(?:rc)?(?:(?:\.dist)?\.{_CONFIG_FORMAT}(?:\.dist)?|\.conf(?:ig)?\.\w+)"
    r"|\.([\w-]+?)(?:rc|ignore)?(?:/config(?:\.\w+)?)?)$"
)
_DEPENDENCY_SECTION = re.compile(r"<dependencies>.*?</dependencies>|^dependencies \{[^{}]*\}", re.S | re.M)
_COMPILED_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".h", ".hpp", ".m", ".cu", ".f90", ".cs", ".fs", ".java")


def is_check_configuration(path: str, entry_points: EntryPoints) -> bool:
    """Return whether `path` is a build file or a configuration file of a program in `entry_points`."""
    if path in entry_points.config_files:
        return True
    for tool, file_pattern in _BUILD_FILES_BY_TOOL.items():
        if re.fullmatch(file_pattern, get_file_name(path)) and re.search(rf"\b({tool})\b", entry_points.text):
            return True
    match = _CONFIG_PATH.search(path)
    if not match or path in entry_points.operands:
        return False
    return (match[1] or match[3]).lower() in entry_points.programs


def is_build_input_change(change: Change, added_source_paths: Collection[str]) -> bool:
    """Return whether `change` to a build file only edits dependencies, or lists files of `added_source_paths`."""
    if change.before is None or change.after is None:
        return False
    added_names = {get_file_name(path) for path in added_source_paths if path.endswith(_COMPILED_SUFFIXES)}

    def extract_settings(content: bytes) -> object:
        text = decode_text(content)
        if get_file_name(change.path) == "composer.json":
            return _extract_composer_settings(text)
        if change.path.endswith(("pom.xml", ".gradle", ".gradle.kts")):
            text = _DEPENDENCY_SECTION.sub("", text)
        for name in added_names:
            text = re.sub(rf"""(,?\s+|,)["']?([\w./${{}}-]*/)?{re.escape(name)}(?![\w.])["']?""", "", text)
        return text

    return change.before != change.after and extract_settings(change.before) == extract_settings(change.after)


def _extract_composer_settings(text: str) -> object:
    try:
        manifest = json.loads(text)
        return [manifest.get(key) for key in ("scripts", "autoload-dev", "config")]
    except (ValueError, AttributeError):
        return text
