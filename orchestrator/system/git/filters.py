"""Detection of files that git converts between the repository and the disk, as with Git LFS or git-crypt."""

from pathlib import Path, PurePosixPath

from orchestrator.system.files import read_bytes
from orchestrator.system.git.command import Git

_CONVERSION_ATTRIBUTES = ("filter", "ident", "working-tree-encoding")


class Filters:
    def __init__(self, git: Git, root: Path, common_dir: Path) -> None:
        self._git = git
        self._root = root
        self._info_attributes_file = common_dir / "info" / "attributes"
        self._cache: dict[tuple[str, bytes], dict[str, str]] = {}

    def get_attributes(self, path: str) -> dict[str, str]:
        """Return the attributes that convert `path`, with their values."""
        rules = self._read_attribute_rules(path)
        if not any(name.encode() in rules for name in _CONVERSION_ATTRIBUTES):
            return {}  # This is the common case, and it needs no git process.
        if (path, rules) not in self._cache:
            fields = self._git.list_paths("check-attr", *_CONVERSION_ATTRIBUTES, "--", path)
            values = zip(fields[1::3], fields[2::3], strict=True)
            self._cache[path, rules] = {name: value for name, value in values if value not in ("unspecified", "unset")}
        return self._cache[path, rules]

    def _read_attribute_rules(self, path: str) -> bytes:
        files = [self._root / directory / ".gitattributes" for directory in PurePosixPath(path).parents]
        return b"".join(read_bytes(file) or b"" for file in (self._info_attributes_file, *files))
