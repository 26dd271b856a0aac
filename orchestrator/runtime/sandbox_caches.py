"""Give the tools in a sandbox writable caches of their own.

The user's caches stay read-only, because a file written there would later be executed outside the sandbox. What the
user has already downloaded or installed is symlinked into the private cache, so it needs no network or credentials.
"""

import os
import re
import sys
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from orchestrator.system.files import read_text
from orchestrator.system.git.repo import Repo


class ToolCache(NamedTuple):
    variable: str  # The environment variable that sets the cache's location.
    default: str  # The location without `variable`, relative to the home directory.
    shared_globs: tuple[str, ...] = ()  # The entries of the user's cache that are linked into the private one.
    manifests: tuple[str, ...] = ()  # If not empty, the cache applies only to a project with a file of such a name.


_INSTALLED_IN_XDG_CACHE = (
    *("pypoetry/virtualenvs/*", "node/corepack/v1/*/*", "ms-playwright/*-*", "Cypress/*"),
    *("huggingface/hub/*--*", "torch/hub/checkpoints/*", "deno/npm/*/*", "deno/remote/*/*"),
)
_XDG_CACHE = ToolCache("XDG_CACHE_HOME", ".cache", _INSTALLED_IN_XDG_CACHE)
_PNPM_HOME = "Library/pnpm" if sys.platform == "darwin" else ".local/share/pnpm"
_GO_DOWNLOADS = (
    *(f"cache/download/**/@v/*.{suffix}" for suffix in ("info", "mod", "zip", "ziphash")),
    "cache/download/sumdb/**/*",  # Go verifies a downloaded toolchain against these checksums.
)
_CARGO_ENTRIES = (
    *("config", "config.toml", "bin/*", "git/db/*"),
    *("registry/cache/*/*.crate", "registry/index/*/config.json", "registry/index/*/.cache/**/*"),
)
_GRADLE_ENTRIES = ("gradle.properties", "init.d", "jdks/*-*")
TOOL_CACHES = (
    _XDG_CACHE,
    ToolCache("PIP_CACHE_DIR", ".cache/pip"),
    ToolCache("UV_CACHE_DIR", ".cache/uv"),
    ToolCache("npm_config_cache", ".npm"),
    ToolCache("PNPM_HOME", _PNPM_HOME, (".tools/*/*",)),
    ToolCache("pnpm_config_store_dir", f"{_PNPM_HOME}/store"),
    # pnpm 10 and older read this name. npm warns about it, so other projects do not get it.
    ToolCache("npm_config_store_dir", f"{_PNPM_HOME}/store", manifests=("pnpm-lock.yaml", "pnpm-workspace.yaml")),
    ToolCache("YARN_GLOBAL_FOLDER", ".yarn/berry", ("cache/*.zip",), (".yarnrc.yml",)),
    ToolCache("BUN_INSTALL_CACHE_DIR", ".bun/install/cache"),
    ToolCache("GOCACHE", ".cache/go-build"),
    ToolCache("GOPATH", "go", ("bin/*",), ("go.mod",)),
    ToolCache("GOMODCACHE", "go/pkg/mod", _GO_DOWNLOADS, ("go.mod",)),
    ToolCache("CARGO_HOME", ".cargo", _CARGO_ENTRIES, ("Cargo.toml",)),
    ToolCache("GRADLE_USER_HOME", ".gradle", _GRADLE_ENTRIES, ("gradlew", "build.gradle", "build.gradle.kts")),
    ToolCache("COMPOSER_CACHE_DIR", ".cache/composer"),
    ToolCache("CCACHE_DIR", ".cache/ccache"),
)


def prepare_caches(repo: Repo, directory: Path, writable_paths: Collection[Path]) -> dict[str, str]:
    """Create the private caches for `repo` in `directory`, and return the variables that select them.

    A cache under one of `writable_paths`, which the user has allowed, is used in place.
    """
    file_names = {PurePosixPath(path).name for path in repo.git.list_paths("ls-files")}
    variables = {}
    for cache in TOOL_CACHES:
        user_directory = _locate_user_cache(cache, os.environ)
        is_allowed = any(map(user_directory.resolve().is_relative_to, writable_paths))
        if is_allowed or (cache.manifests and file_names.isdisjoint(cache.manifests)):
            continue
        private_directory = directory / cache.variable.lower()
        with suppress(FileExistsError):
            private_directory.mkdir()
        for pattern in cache.shared_globs:
            # A recursive pattern also matches the intermediate directories, which must stay writable.
            entries = (path for path in user_directory.glob(pattern) if "**" not in pattern or path.is_file())
            _link_entries(entries, user_directory, private_directory)
        variables[cache.variable] = str(private_directory)
    if "pom.xml" in file_names and not any(map((Path.home() / ".m2/repository").is_relative_to, writable_paths)):
        # Maven reads the artifacts in the `tail` repository, and writes only to the first.
        options = f"-Dmaven.repo.local={directory / 'maven'} -Dmaven.repo.local.tail={Path.home() / '.m2/repository'}"
        variables["MAVEN_OPTS"] = f"{os.environ.get('MAVEN_OPTS', '')} {options}".strip()
    return variables


def link_agent_caches(agent_directories: Iterable[Path], directory: Path) -> None:
    """Link those of `agent_directories` that are in the user's XDG cache into the private one in `directory`."""
    user_directory = _locate_user_cache(_XDG_CACHE, os.environ)
    entries = [path for path in agent_directories if path.parent == user_directory]
    _link_entries(entries, user_directory, directory / _XDG_CACHE.variable.lower())


def _locate_user_cache(cache: ToolCache, env: Mapping[str, str]) -> Path:
    location = env.get(cache.variable)
    if not location and cache.variable == "GOMODCACHE":
        go_path = _read_go_setting("GOPATH", env)
        location = _read_go_setting("GOMODCACHE", env) or (go_path and f"{go_path.split(os.pathsep)[0]}/pkg/mod")
    return Path(location) if location else Path.home() / cache.default


def _read_go_setting(name: str, env: Mapping[str, str]) -> str:
    """Return Go's setting `name` from `env`, or else from the file that `go env -w` writes."""
    config_home = "Library/Application Support" if sys.platform == "darwin" else env.get("XDG_CONFIG_HOME") or ".config"
    match = re.search(rf"(?m)^{name}=(.+)$", read_text(Path.home() / config_home / "go/env") or "")
    return env.get(name) or (match[1] if match else "")


def _link_entries(entries: Iterable[Path], user_directory: Path, private_directory: Path) -> None:
    for entry in entries:
        link = private_directory / entry.relative_to(user_directory)
        # A sandboxed command can replace a directory with a symlink, which must not be followed out of the cache.
        if not os.path.lexists(link) and os.path.realpath(link.parent) == str(link.parent):
            with suppress(OSError):  # The tool downloads an entry that could not be linked.
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(entry)
