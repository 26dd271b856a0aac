"""Loading of a specification file in any supported format."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from orchestrator.surface.model import Operation, Spec, split_words
from orchestrator.surface.spec_directory import SpecDirectory
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.extras import require_extra
from orchestrator.system.files import decode_text


def read_spec(file: Path) -> Spec:
    """Parse `file` as WSDL 1.1 if it is XML, and otherwise as OpenAPI 3 or Swagger 2."""
    directory = SpecDirectory(file)
    with require_extra("surface"):
        prefix = decode_text(directory.read_file(str(file))[:400])
        if prefix.lstrip().startswith("<"):
            return _read_wsdl(file, directory)
        from orchestrator.surface import openapi
        from orchestrator.surface.references import ReferenceResolver
    resolver = ReferenceResolver(file, directory)
    if not isinstance(resolver.document, dict) or not isinstance(resolver.document.get("paths"), dict):
        raise OrchestratorError(f"{file} has no `paths`.", "give an OpenAPI 3, Swagger 2 or WSDL 1.1 file.")
    operations = tuple(_deduplicate_ids(openapi.parse_operations(resolver)))
    return Spec(file, operations, directory.digests)


def _read_wsdl(file: Path, directory: SpecDirectory) -> Spec:
    from orchestrator.surface import wsdl

    client = wsdl.create_client(file, directory)
    operations = tuple(_deduplicate_ids(wsdl.parse_operations(client)))
    if not operations:
        raise OrchestratorError(f"{file} binds no operation.", "give a WSDL 1.1 file that has a binding.")
    return Spec(file, operations, directory.digests)


def _deduplicate_ids(operations: Iterable[Operation]) -> Iterator[Operation]:
    """Yield `operations`, appending the method and path to each id that is already in use."""
    used_ids: set[str] = set()
    for operation in operations:
        operation_id = operation.id
        if operation_id in used_ids:
            operation_id = "_".join([operation_id, operation.method.lower(), *split_words(operation.path)])
        while operation_id in used_ids:
            operation_id += "_again"
        used_ids.add(operation_id)
        yield replace(operation, id=operation_id)
