"""Decision records, which are committed to git so that a repeated request makes no second model call."""

import hashlib
import hmac
import json
import os
from dataclasses import dataclass, field
from typing import Any

from orchestrator.state.layout import get_decision_path
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.files import decode_text
from orchestrator.system.git.repo import Repo
from orchestrator.system.units import format_timestamp

FORMAT_VERSION = 1
MIN_KEY_BYTES = 32


@dataclass(frozen=True)
class DecisionKey:
    """An optional HMAC key for decision ids. Without `secret`, anyone can confirm a guessed goal against an id."""

    secret: bytes | None = field(default=None, repr=False)

    @classmethod
    def from_environment(cls, variable: str) -> "DecisionKey":
        """Read the secret from the environment `variable`, which may be unset."""
        secret = os.environb.get(variable.encode())
        if secret is not None and len(secret) < MIN_KEY_BYTES:
            raise OrchestratorError(
                f"the decision key in {variable} is shorter than {MIN_KEY_BYTES} bytes.",
                "make one with `openssl rand -hex 32`, or unset the variable.",
            )
        return cls(secret)

    def compute_digest(self, value: object) -> str:
        """Return a truncated SHA-256 of `value` as JSON or, if there is a secret, "k" and a truncated HMAC."""
        payload = json.dumps(value, sort_keys=True).encode()
        if self.secret is None:
            return hashlib.sha256(payload).hexdigest()[:32]
        return "k" + hmac.new(self.secret, payload, "sha256").hexdigest()[:32]

    @property
    def key_id(self) -> str | None:
        """A short identifier that distinguishes keys without revealing them, or None if there is no secret."""
        # Decision records store the result, so the hashed string must not change.
        return self.compute_digest("the name of this key")[:9] if self.secret else None


def read_decision(repo: Repo, path: str) -> dict[str, Any] | None:
    """Return the decision record committed at `path` in HEAD, or None if there is none."""
    content = repo.read_committed_file("HEAD", path)
    if content is None:
        return None
    try:
        record: dict[str, Any] = json.loads(decode_text(content))
        if record["format"] != FORMAT_VERSION:
            raise OrchestratorError(f"{path} has format {record['format']}.", "upgrade loop-orchestrator.")
        return {**record, "value": record["value"]}  # The lookup raises KeyError if `value` is missing.
    except (ValueError, KeyError, TypeError) as error:
        raise OrchestratorError(
            f"{path} is not a valid decision record.", "restore it from git, or use `--fresh`."
        ) from error


def serialize_decision(decision_id: str, value: object, key: DecisionKey | None = None) -> dict[str, str]:
    """Return `{path: content}` for the file that records `value` as the decision `decision_id`."""
    key_name = key.key_id if key else None
    record = {"format": FORMAT_VERSION, "id": decision_id, "time": format_timestamp(), "key": key_name, "value": value}
    return {get_decision_path(decision_id): json.dumps(record, indent=1) + "\n"}
