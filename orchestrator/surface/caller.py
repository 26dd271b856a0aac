"""Execution of a tool call, with argument validation, a timeout, and a limit on the length of the reply."""

import json
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import jsonschema
import requests
import urllib3

from orchestrator.surface import schemas
from orchestrator.surface.credentials import Credentials
from orchestrator.surface.http_request import CallError, build_request
from orchestrator.surface.model import Operation, Spec
from orchestrator.surface.spec_directory import SpecDirectory
from orchestrator.surface.tools import LOOKUP_PREFIX, Lookup, Tool
from orchestrator.system.secrets import SecretMasker
from orchestrator.system.text import to_single_line

MAX_REPLY_CHARS = 50_000
_CA_BUNDLE_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE", "SSL_CERT_DIR")


def _validate_multiple_of(validator: Any, step: float, value: Any, _: Any) -> Iterator[jsonschema.ValidationError]:
    """Check `multipleOf` in decimal arithmetic. In binary floating point, 19.99 is not a multiple of 0.01."""
    if validator.is_type(value, "number") and step and Fraction(str(value)) % Fraction(str(step)):
        yield jsonschema.ValidationError(f"{value} is not a multiple of {step}")


_Validator = jsonschema.validators.extend(jsonschema.Draft202012Validator, {"multipleOf": _validate_multiple_of})  # type: ignore[no-untyped-call]


@dataclass(frozen=True)
class ToolCaller:
    """A client for the API of `spec` at `base_url`. Credentials and CA settings come from `environ`."""

    spec: Spec
    base_url: str
    timeout_seconds: float
    environ: Mapping[str, str]

    def call_tool(self, tool: Tool, arguments: Mapping[str, Any]) -> str:
        """Validate `arguments`, call `tool`, and return the reply, truncated and with secrets masked.

        Raise CallError if the tool is disabled, the arguments are invalid, or the request fails.
        """
        if not tool.enabled:
            reason = "is disabled" if tool.operation.effect == "read" else "changes data, and is not enabled"
            command = f"orchestrator surface approve {self.spec.file} --enable {tool.name}"
            raise CallError(f"{tool.name} {reason}. The user can enable it: `{command}`")
        has_body = any(argument.in_optional_body and argument.name in arguments for argument in tool.arguments)
        expected_arguments = [argument for argument in tool.arguments if has_body or not argument.in_optional_body]
        validator = _Validator(schemas.build_validation_schema(expected_arguments, tool.definitions))
        mask_secrets = SecretMasker(self.environ).mask_text
        try:
            violations = validator.iter_errors(dict(arguments))
            if violation := jsonschema.exceptions.best_match(violations):
                raise CallError(
                    to_single_line(f"invalid arguments at {violation.json_path}: {violation.message}", 1500)
                )
            if tool.lookup:
                arguments = {**arguments, tool.lookup.argument: self._run_lookup(tool.lookup, arguments)}
            return _truncate_reply(mask_secrets(self._send_request(tool.operation, arguments)))
        except UnicodeError as error:
            raise CallError("a header or a cookie can contain only Latin-1 text") from error
        except RecursionError as error:
            raise CallError("the spec's schema for these arguments is infinitely recursive") from error
        except CallError as error:
            raise CallError(_truncate_reply(mask_secrets(str(error)))) from error

    @property
    def _tls_verify(self) -> str | bool:
        """The `verify` option for requests: the user's CA bundle if one is set, or else True for the default CAs."""
        return next(filter(None, map(self.environ.get, _CA_BUNDLE_VARIABLES)), True)

    def _run_lookup(self, lookup: Lookup, arguments: Mapping[str, Any]) -> Any:
        """Search with the LOOKUP_PREFIX entries of `arguments`, and return `lookup.key` of the single match."""
        filters = {
            name.removeprefix(LOOKUP_PREFIX): value
            for name, value in arguments.items()
            if name.startswith(LOOKUP_PREFIX)
        }
        try:
            reply = json.loads(self._send_request(lookup.operation, filters))
            keys = [match[lookup.key] for match in _extract_list(reply)]
        except (ValueError, TypeError, KeyError, AttributeError, StopIteration) as error:
            raise CallError("the search's reply is too long or contains no list; nothing was changed") from error
        if len(keys) != 1:
            raise CallError(f"the search found {len(keys)} matches, not one; nothing was changed")
        return keys[0]

    def _send_request(self, operation: Operation, arguments: Mapping[str, Any]) -> str:
        try:
            if operation.method == "SOAP":
                return self._send_soap_request(operation, arguments)
            return self._send_http_request(operation, arguments)
        except (OSError, urllib3.exceptions.HTTPError) as error:
            # The text of `error` is omitted because it can contain the URL, with a credential in the query.
            raise CallError(f"the API could not be reached ({type(error).__name__})") from error

    def _send_http_request(self, operation: Operation, arguments: Mapping[str, Any]) -> str:
        credentials = Credentials(self.spec.service_name, self.environ)
        request = build_request(operation, arguments, self.base_url, credentials).prepare()
        deadline = time.monotonic() + self.timeout_seconds
        # Redirects are not followed, because one could send the credentials to another host.
        with (
            requests.Session() as session,
            session.send(
                request, stream=True, timeout=self.timeout_seconds, allow_redirects=False, verify=self._tls_verify
            ) as response,
        ):
            body = self._read_body(response, deadline)
        text = body.decode(errors="replace")
        if response.status_code >= 300:
            raise CallError(f"the API answered {response.status_code}: {text}")
        return text or f"The API answered {response.status_code}."

    def _read_body(self, response: requests.Response, deadline: float) -> bytes:
        """Read the body of `response` until it exceeds twice MAX_REPLY_CHARS. Raise CallError after `deadline`."""
        body = b""
        while len(body) <= 2 * MAX_REPLY_CHARS:
            chunk = response.raw.read1(65536, decode_content=True)
            if not chunk:
                break
            if time.monotonic() > deadline:
                raise CallError(f"the API took more than {self.timeout_seconds:g} seconds")
            body += chunk
        return body

    def _send_soap_request(self, operation: Operation, arguments: Mapping[str, Any]) -> str:
        from zeep.exceptions import Error
        from zeep.helpers import serialize_object

        from orchestrator.surface.wsdl import create_client

        client = create_client(self.spec.file, SpecDirectory(self.spec.file), self.timeout_seconds)
        client.transport.session.verify = self._tls_verify
        if login := Credentials(self.spec.service_name, self.environ).get_secret("basic"):
            user, _, password = login.partition(":")
            client.transport.session.auth = (user, password)
        try:
            service = client.create_service(operation.path, self.base_url)
            reply = service[operation.id](**arguments)
        except Error as error:
            raise CallError(f"the service answered with a fault: {error}") from error
        return json.dumps(serialize_object(reply), default=str, ensure_ascii=False)


def _extract_list(reply: Any) -> list[Any]:
    """Return `reply` if it is a list, or else the first of its values that is a list."""
    if isinstance(reply, list):
        return reply
    return next(value for value in reply.values() if isinstance(value, list))


def _truncate_reply(text: str) -> str:
    if len(text) <= MAX_REPLY_CHARS:
        return text
    return f"{text[:MAX_REPLY_CHARS]}\n[cut at {MAX_REPLY_CHARS:,} characters: request less data]"
