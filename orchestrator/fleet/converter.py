"""The Temporal data converter, which stores messages under their declared keys instead of their field names."""

from dataclasses import is_dataclass
from typing import Any

from temporalio.converter import (
    AdvancedJSONEncoder,
    CompositePayloadConverter,
    DataConverter,
    DefaultPayloadConverter,
    JSONPlainPayloadConverter,
    JSONTypeConverter,
)

from orchestrator.fleet.messages import deserialize_message, serialize_message


class _MessageEncoder(AdvancedJSONEncoder):
    def default(self, o: Any) -> Any:
        return serialize_message(o) if is_dataclass(o) else super().default(o)


class _MessageDecoder(JSONTypeConverter):
    def to_typed_value(self, hint: type, value: Any) -> Any:
        return deserialize_message(hint, value) if is_dataclass(hint) else JSONTypeConverter.Unhandled


class _PayloadConverter(CompositePayloadConverter):
    def __init__(self) -> None:
        json_converter = JSONPlainPayloadConverter(encoder=_MessageEncoder, custom_type_converters=[_MessageDecoder()])
        super().__init__(
            *(
                json_converter if isinstance(converter, JSONPlainPayloadConverter) else converter
                for converter in DefaultPayloadConverter.default_encoding_payload_converters
            )
        )


DATA_CONVERTER = DataConverter(payload_converter_class=_PayloadConverter)
