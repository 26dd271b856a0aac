"""The compressed encoding in which a record stores test names."""

import base64
import zlib
from collections.abc import Sequence


def encode_names(tests: Sequence[str] | None) -> str | None:
    """Compress `tests` to base64. Uncompressed, a suite's names could be larger than the rest of the state file."""
    if tests is None:
        return None
    names = "\0".join(sorted(tests)).encode(errors="replace")
    return base64.b64encode(zlib.compress(names, 9)).decode()


def decode_names(packed: str | None) -> list[str]:
    """Decode the test names in `packed`."""
    if not packed:
        return []
    names = zlib.decompress(base64.b64decode(packed)).decode()
    return list(filter(None, names.split("\0")))
