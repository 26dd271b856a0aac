"""Detection of credential arguments, and the environment variables that supply their values."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from orchestrator.surface.model import (
    FORM_MEDIA_TYPE,
    MULTIPART_MEDIA_TYPE,
    Argument,
    split_words,
)

_CREDENTIAL_NAMES = {
    "token",
    "access token",
    "auth token",
    "api key",
    "apikey",
    "api token",
    "client secret",
    "authorization",
}


@dataclass(frozen=True)
class Credentials:
    """The secrets of one service in `environ`.

    For `slack.json`, SLACK_<NAME>_SECRET supplies one scheme or parameter, and SLACK_TOKEN is the fallback.
    """

    service_name: str
    environ: Mapping[str, str] = field(repr=False)

    def list_variables(self, name: str) -> list[str]:
        """Return the environment variables that can supply the scheme or parameter `name`, in order of precedence."""
        prefix = self.service_name.upper().replace("-", "_")
        words = split_words(name)
        specific_variable = "_".join([prefix, *(word.upper() for word in words if word != "secret"), "SECRET"])
        if "secret" in words:
            return [specific_variable]
        return [specific_variable, f"{prefix}_TOKEN"]

    def get_secret(self, name: str) -> str | None:
        """Return the secret for the scheme or parameter `name`, or None if none of its variables is set."""
        for variable in self.list_variables(name):
            if variable in self.environ:
                return self.environ[variable]
        return None


def is_credential(argument: Argument, scheme_keys: set[tuple[str, str]], media_type: str) -> bool:
    """Return whether `argument` is a credential, in an operation whose body has `media_type`.

    `scheme_keys` contains the location and lowercase name of each credential that a security scheme declares.
    """
    if (argument.location, argument.wire_name.lower()) in scheme_keys:
        return True
    if argument.location == "path" or re.search(r"pagina|next page|cursor|continu", argument.description, re.I):
        return False
    name = " ".join(split_words(argument.wire_name)).removeprefix("x ")
    if argument.location == "header" and re.search(r"\b(?:private|auth|access|api|session) (?:token|key)$", name):
        return True
    # In a JSON body, a `token` field is as likely to be the data that the call acts on as a credential.
    is_in_json_body = argument.location == "field" and media_type not in (FORM_MEDIA_TYPE, MULTIPART_MEDIA_TYPE)
    if is_in_json_body and "authentic" not in argument.description.lower():
        return False
    return name in _CREDENTIAL_NAMES
