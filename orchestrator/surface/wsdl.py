"""The parser for WSDL 1.1, built on zeep."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import zeep
from zeep.exceptions import Error
from zeep.wsdl.bindings.soap import Soap11Binding, SoapBinding

from orchestrator.surface.model import Argument, Operation, Schema
from orchestrator.surface.spec_directory import SpecDirectory
from orchestrator.system.errors import OrchestratorError

_JSON_TYPES = {bool: "boolean", int: "integer", float: "number"}
_MAX_SCHEMA_DEPTH = 6


class _LocalTransport(zeep.Transport):
    """A transport that loads imported documents only from `directory`, and follows no redirects."""

    def __init__(self, directory: SpecDirectory, timeout_seconds: float | None) -> None:
        super().__init__(operation_timeout=timeout_seconds)  # type: ignore[no-untyped-call]
        self._directory = directory
        self.session.max_redirects = 0

    def load(self, url: str) -> bytes:
        return self._directory.read_file(url)


def create_client(spec_file: Path, directory: SpecDirectory, timeout_seconds: float | None = None) -> zeep.Client:
    """Parse `spec_file` and return its client. Raise OrchestratorError if it is not valid WSDL 1.1."""
    try:
        transport = _LocalTransport(directory, timeout_seconds)
        return zeep.Client(str(spec_file.resolve()), transport=transport, settings=zeep.Settings(strict=False))
    except (Error, SyntaxError, ValueError) as error:
        raise OrchestratorError(f"{spec_file.name} cannot be read as WSDL 1.1: {error}.", "check the file.") from error


def parse_operations(client: zeep.Client) -> Iterator[Operation]:
    """Yield each operation of `client` once, even if it is bound to both SOAP 1.1 and SOAP 1.2.

    WSDL does not describe side effects, so every operation has the effect "write".
    """
    visited_keys: set[tuple[object, str]] = set()
    soap11_first = sorted(client.wsdl.bindings.items(), key=lambda pair: not isinstance(pair[1], Soap11Binding))
    for binding_name, binding in soap11_first:
        is_soap = isinstance(binding, SoapBinding)
        for name, operation in binding.all().items():
            if (binding.port_name, name) in visited_keys:
                continue
            if not is_soap and any(visited_name == name for _, visited_name in visited_keys):
                continue
            visited_keys.add((binding.port_name, name))
            if is_soap:
                yield _convert_operation(name, binding_name, operation)
            else:
                yield Operation(name, "SOAP", binding_name, problem="it has no SOAP binding")


def _convert_operation(name: str, binding_name: str, operation: Any) -> Operation:
    schema = _convert_xsd_type(operation.input.body.type) if operation.input and operation.input.body else {}
    arguments = tuple(
        Argument(key, key, "field", subschema, key in schema["required"])
        for key, subschema in schema.get("properties", {}).items()
    )
    return Operation(name, "SOAP", binding_name, arguments=arguments, has_response_schema=operation.output is not None)


def _convert_xsd_type(xsd_type: Any, depth: int = 0) -> Schema:
    if not hasattr(xsd_type, "elements"):
        python_type = next(iter(getattr(xsd_type, "accepted_types", ())), str)
        if python_type.__name__ == "Decimal":
            return {"type": "number"}
        return {"type": _JSON_TYPES.get(python_type, "string")}
    if depth > _MAX_SCHEMA_DEPTH:
        return {"type": "object"}
    properties = {}
    required_names = []
    for name, element in xsd_type.elements:
        subschema = _convert_xsd_type(element.type, depth + 1) if getattr(element, "type", None) is not None else {}
        properties[name] = {"type": "array", "items": subschema} if element.accepts_multiple else subschema
        if not element.is_optional:
            required_names.append(name)
    return {"type": "object", "properties": properties, "required": required_names}
