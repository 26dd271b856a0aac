"""Disable the caches of task runners, which would replay an earlier result instead of running the command."""

import sys
from collections.abc import Mapping
from pathlib import Path


def build_uncached_environment(env: Mapping[str, str]) -> dict[str, str]:
    """Return the variables to add to `env` so that turbo, nx, `go test` and Gradle read no cached result."""
    go_flags = env.get("GOFLAGS") or _read_saved_go_flags(env)
    return {
        "TURBO_FORCE": "true",
        "NX_SKIP_NX_CACHE": "true",
        "GOFLAGS": f"-count=1 {go_flags}".strip(),  # Any `-count` disables the cache, and the last one applies.
        "GRADLE_OPTS": f"{env.get('GRADLE_OPTS', '')} -Dorg.gradle.caching=false".strip(),
    }


def _read_saved_go_flags(env: Mapping[str, str]) -> str:
    """Return the flags stored by `go env -w GOFLAGS=...`, which setting the variable would override."""
    home = env.get("HOME", "")
    config_directory = env.get("XDG_CONFIG_HOME") or f"{home}/.config"
    if sys.platform == "darwin":
        config_directory = f"{home}/Library/Application Support"
    file = Path(env.get("GOENV") or f"{config_directory}/go/env")
    lines = file.read_text(errors="replace").splitlines() if file.is_file() else []
    return " ".join(line.removeprefix("GOFLAGS=") for line in lines if line.startswith("GOFLAGS="))
