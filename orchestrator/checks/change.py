"""The unit that the file classifier, the ratchet and the proof all compare."""

from typing import NamedTuple


class Change(NamedTuple):
    """Two versions of the file at `path`. A version is None if the file does not exist in it."""

    path: str
    before: bytes | None
    after: bytes | None
