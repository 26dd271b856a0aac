"""Recognize caches, build output and dependency directories, and list the files in them."""

import stat
from collections.abc import Iterator
from os import stat_result
from pathlib import Path

# These are matched by name, because an agent that runs the tests creates them before the first check does.
CACHE_GLOBS = (
    *("__pycache__", "*.pyc", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".tox"),
    *(".coverage", "*.egg-info", ".nyc_output", ".eslintcache", ".DS_Store", ".aider.*"),
)
BUILD_DIRECTORY_GLOBS = ("build/", "dist/", "target/", "out/", "coverage/", ".next/", ".cache/")
BUILD_OUTPUT_GLOBS = (*BUILD_DIRECTORY_GLOBS, "*.o", "*.so", "*.class")
# With these, a task runner or a compiler replays an earlier result instead of running its task.
TASK_CACHE_GLOBS = (
    *(".turbo", "**/.nx/cache", "**/.nx/workspace-data", ".wireit", "**/.moon/cache", "**/.task/checksum"),
    *("*.tsbuildinfo", ".testmondata", ".nox"),
)
# The same inside a dependency directory, by that directory's name.
_CACHED_RESULT_GLOBS = {
    "node_modules": (".cache", ".tmp/*.tsbuildinfo"),
    ".gradle": ("*/executionHistory", "caches/build-cache-*"),
}
DEPENDENCY_DIRECTORY_NAMES = (".venv", "node_modules", "bower_components", "__pypackages__", ".terraform", ".gradle")
# The files that npm, pnpm and Yarn write last in node_modules.
NODE_INSTALL_MARKERS = (".package-lock.json", ".modules.yaml", ".yarn-integrity", ".yarn-state.yml")
# The files that pip, conda, cargo, Composer, Bundler and CocoaPods write in their directory, whatever its name.
_INSTALLER_MARKER_GLOBS = (
    *("pyvenv.cfg", "*.dist-info/INSTALLER", "conda-meta", ".rustc_info.json"),
    *("composer/installed.json", "specifications/*.gemspec", "Manifest.lock"),
)


def is_dependency_directory(directory: Path) -> bool:
    """Return whether a package manager installs into `directory`."""
    if directory.name in DEPENDENCY_DIRECTORY_NAMES:
        return True
    return any(any(directory.glob(pattern)) for pattern in _INSTALLER_MARKER_GLOBS)


def list_cached_results(directory: Path) -> list[Path]:
    """Return the paths in the dependency `directory` that hold results of the project's own tasks."""
    if (directory / ".rustc_info.json").exists():  # Cargo's final artifacts, which it links again from `deps`.
        return [path for path in directory.glob("*/*") if not path.is_dir()]
    return [path for pattern in _CACHED_RESULT_GLOBS.get(directory.name, ()) for path in directory.glob(pattern)]


def walk_files(top: Path) -> Iterator[tuple[Path, stat_result]]:
    """Yield each regular file and symlink at or under `top` with its status, skipping `.git` and `__pycache__`."""
    pending_paths = [top]
    while pending_paths:
        path = pending_paths.pop()
        try:
            status = path.lstat()
            if stat.S_ISDIR(status.st_mode):
                pending_paths += (child for child in path.iterdir() if child.name not in (".git", "__pycache__"))
            elif stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
                yield path, status
        except OSError:  # The path was removed, or is not readable.
            continue
