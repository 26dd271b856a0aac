"""File access for a specification, restricted to the directory that contains it."""

import hashlib
from pathlib import Path
from urllib.parse import unquote, urlsplit

from orchestrator.system.errors import OrchestratorError
from orchestrator.system.files import read_bytes

MAX_FILE_BYTES = 64 * 1024 * 1024


class SpecDirectory:
    """A reader of the files that a specification references. It records the digest of each file in `digests`."""

    def __init__(self, spec_file: Path) -> None:
        self._root = spec_file.resolve().parent
        self.digests: dict[str, str] = {}

    def read_file(self, location: str) -> bytes:
        """Return the content at `location`, a path or file URL, which must be inside the directory."""
        # These messages become `Operation.problem`, which overlay digests cover, so their wording must not change.
        hint = "copy it into the spec's directory."
        url = urlsplit(location)
        if url.scheme not in ("", "file") or url.netloc:
            raise OrchestratorError(f"{location} is on the network, and nothing is fetched.", hint)
        path = unquote(url.path) if url.scheme else location
        file = Path(path).resolve()
        if not file.is_relative_to(self._root):
            raise OrchestratorError(f"{file.name} is outside the spec's directory.", hint)
        relative_path = file.relative_to(self._root).as_posix()
        is_too_large = file.is_file() and file.stat().st_size > MAX_FILE_BYTES
        content = None if is_too_large else read_bytes(file)
        if content is None:
            self.digests[relative_path] = "missing"
            raise OrchestratorError(f"{relative_path} is missing, or larger than 64 MiB.", "check the path.")
        self.digests[relative_path] = hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()
        return content
