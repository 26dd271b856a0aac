"""Decide which ignored files are build output that a change has made stale.

Git does not record what a file was built from, so the rules err toward stale. A clean checkout omits stale files: the
check or the setup command rebuilds them, or the check runs without them.
"""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path, PurePosixPath

from orchestrator.checks.file_categories import is_test_file
from orchestrator.system import globs
from orchestrator.workspace.artifacts import BUILD_DIRECTORY_GLOBS

_EXTENSION_SUFFIXES = (".so", ".pyd", ".dylib", ".dll", ".node", ".wasm")
# ELF, a static library, Mach-O, a Java class or a universal binary, and WebAssembly.
_COMPILED_MAGIC_NUMBERS = (b"\x7fELF", b"!<arch>", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"\0asm")
_COMPILED_SUFFIXES = (*_EXTENSION_SUFFIXES, ".o", ".a", ".class", ".jar", ".exe")
_NATIVE_SOURCE_SUFFIXES = (
    *(".c", ".h", ".cc", ".cpp", ".cxx", ".hh", ".hpp", ".m", ".mm", ".s", ".cu"),
    *(".pyx", ".pxd", ".pxi", ".f", ".f90", ".rs", ".zig"),
)
_SCRIPT_SUFFIXES = (".py", ".pyi", ".js", ".cjs", ".mjs", ".jsx", ".ts", ".mts", ".cts", ".tsx", ".rb", ".php", ".sh")
_DOCUMENT_SUFFIXES = (".md", ".rst", ".adoc")
_DATA_SUFFIXES = (".json", ".jsonl", ".yml", ".yaml", ".toml", ".ini", ".cfg", ".csv", ".txt", ".db", ".sqlite", ".env")
_ASSET_SUFFIXES = (".html", ".css", ".scss", ".svg", ".png", ".jpg", ".xml", ".po", ".sql", ".snap", ".lock")
_BUILD_FILE_NAMES = ("setup.py", "Makefile", "CMakeLists.txt", "Cargo.toml", "Cargo.lock")
# A build directory that has one of these files was configured for one absolute source path.
_CONFIGURATION_MARKERS = ("CMakeCache.txt", "build.ninja")
_GENERATED_NOTICE = re.compile(rb"generated|do not edit", re.I)
_HEADER_BYTES = 1024


def find_configured_files(paths: Collection[str]) -> set[str]:
    """Return the `paths` that are in a configured build directory, such as CMake's."""
    markers = (PurePosixPath(path) for path in paths if path.endswith(_CONFIGURATION_MARKERS))
    prefixes = tuple(f"{marker.parent}/" for marker in markers)
    return {path for path in paths if path.startswith(prefixes)}


def is_compiled_file(file: Path) -> bool:
    return file.suffix in _COMPILED_SUFFIXES or _read_header(file).startswith(_COMPILED_MAGIC_NUMBERS)


def list_extensions_to_rebuild(ignored_paths: Iterable[str], changed_paths: Collection[str]) -> list[str]:
    """Return the libraries among `ignored_paths` that were built in place, from source that `changed_paths` includes.

    Code often falls back to an interpreted version if such a library is missing, so omitting it shows nothing.
    """
    sources = [path for path in changed_paths if path.lower().endswith(_NATIVE_SOURCE_SUFFIXES)]
    if all(map(is_test_file, sources)):
        return []
    libraries = (path for path in ignored_paths if path.endswith(_EXTENSION_SUFFIXES))
    return [path for path in libraries if not globs.matches_any(path, BUILD_DIRECTORY_GLOBS)]


class StaleOutputDetector:
    """Tests whether an ignored file under `root` may have been built from one of `changed_paths`."""

    def __init__(self, root: Path, changed_paths: Iterable[str]) -> None:
        self._root = root
        self._sources = [PurePosixPath(path) for path in changed_paths if not path.endswith(_DOCUMENT_SUFFIXES)]
        self._source_directories = {parent for source in self._sources for parent in source.parents}
        self._sources_by_stem: dict[str, list[PurePosixPath]] = {}
        for source in self._sources:
            self._sources_by_stem.setdefault(_get_stem(source), []).append(source)
        self._has_compiler_input = any(map(_is_compiler_input, self._sources))

    def is_stale(self, path: str, *, is_configured: bool = False) -> bool:
        """Test `path`. With `is_configured`, it is in a configured build directory, which is not stale as a whole."""
        output = PurePosixPath(path)
        if not is_configured and self._is_in_stale_directory(output):
            return True
        if any(_is_built_from(output, source) for source in self._sources_by_stem.get(_get_stem(output), ())):
            return True
        if self._has_compiler_input and is_compiled_file(self._root / path):
            return True
        header = _read_header(self._root / path)
        if not _GENERATED_NOTICE.search(header):
            return False
        words = set(re.findall(r"[\w.-]*\w", header.decode(errors="replace")))
        return any(source.name in words for source in self._sources)

    def _is_in_stale_directory(self, output: PurePosixPath) -> bool:
        """Return whether `output` is in a build directory whose parent directory contains a changed file."""
        return any(
            directory.parent in self._source_directories and f"{directory.name}/" in BUILD_DIRECTORY_GLOBS
            for directory in output.parents
        )


def _get_stem(path: PurePosixPath) -> str:
    """Return the name of `path` without its suffixes, and without the affixes that code generators add."""
    return re.sub(r"^_+|_(pb2?|grpc|gen|generated)(?![a-z])", "", path.name.partition(".")[0].lower())


def _is_compiler_input(source: PurePosixPath) -> bool:
    """Return whether `source` may affect a binary. A file of an unknown type may."""
    if source.name in _BUILD_FILE_NAMES:
        return True
    return bool(source.suffix) and source.suffix not in (*_SCRIPT_SUFFIXES, *_DATA_SUFFIXES, *_ASSET_SUFFIXES)


def _is_built_from(output: PurePosixPath, source: PurePosixPath) -> bool:
    """Return whether `output`, which has the stem of `source`, is derived from it and is not the user's own input."""
    if not _get_stem(output) or ".local" in output.suffixes:
        return False
    if output.suffix not in _DATA_SUFFIXES:
        return True
    # `config.yml` is not built from `config.py`, or from `config.example.yml`.
    return source.suffix not in (*_SCRIPT_SUFFIXES, output.suffix) and output.suffix not in source.suffixes


def _read_header(file: Path) -> bytes:
    with suppress(OSError):
        if file.is_file():
            with file.open("rb") as stream:
                return stream.read(_HEADER_BYTES)
    return b""
