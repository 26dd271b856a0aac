"""Validation of a YAML document against a pydantic model, with errors that name the line and the cause."""

import re
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails, PydanticCustomError

from orchestrator.config.yaml_file import YamlDocument, infer_scalar_types
from orchestrator.state.layout import LOOP_ID_PATTERN
from orchestrator.system.errors import suggest_choice
from orchestrator.system.units import parse_duration

M = TypeVar("M", bound=BaseModel)


class StrictModel(BaseModel):
    """A frozen model that treats a blank value as absent, and rejects an unknown key with a suggestion."""

    model_config = ConfigDict(frozen=True, defer_build=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return {} if data is None else data
        for key in data.keys() - cls.model_fields.keys():
            context = {"key": key, "hint": suggest_choice(key, cls.model_fields)}
            raise PydanticCustomError("unknown_key", 'unknown key "{key}"', context)
        return {key: value for key, value in data.items() if value is not None}


def _build_validator(predicate: Callable[[Any], object], message: str) -> AfterValidator:
    def validate_value(value: Any) -> Any:
        if not predicate(value):
            raise ValueError(message)
        return value

    return AfterValidator(validate_value)


def _validate_regex(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"is not a regular expression ({error})") from error
    return pattern


def _build_string_converter(convert: Callable[[str], object]) -> BeforeValidator:
    return BeforeValidator(lambda value: convert(value) if isinstance(value, str) else value)


_POSITIVE = _build_validator(lambda number: number > 0, "must be above zero, which never means unlimited")
ONE_OR_MANY = _build_string_converter(lambda text: [text])

Text = Annotated[str, _build_validator(str.strip, "must not be empty")]
UntypedMapping = Annotated[dict[str, Any], BeforeValidator(infer_scalar_types)]
TextList = Annotated[tuple[Text, ...], ONE_OR_MANY]
RegexList = Annotated[tuple[Annotated[str, AfterValidator(_validate_regex)], ...], ONE_OR_MANY]
Count = Annotated[int, _POSITIVE]
Dollars = Annotated[float, _build_string_converter(lambda text: text.removeprefix("$")), _POSITIVE]
Seconds = Annotated[float, _build_string_converter(parse_duration), _POSITIVE]
_ID_RULE = (
    "must be valid in a git branch name: up to 100 letters, digits, `_`, `-` and single inner dots, not ending in .lock"
)
Id = Annotated[str, _build_validator(LOOP_ID_PATTERN.fullmatch, _ID_RULE)]
FormatVersion = Annotated[
    int, _build_validator(lambda number: number == 1, "is not supported by this version; upgrade")
]

_MESSAGE_BY_ERROR_TYPE = {
    "missing": "is required",
    "model_type": "must be a mapping of `key: value` lines",
    "dict_type": "must be a mapping of `key: value` lines",
    "tuple_type": "must be a list",
    "string_type": 'must be text; put quotes around it if it contains ": "',
    "int_parsing": "must be a whole number, in digits only",
    "float_parsing": "must be a number, such as 2.5",
    "bool_parsing": "must be true or false",
}


def describe_error(error: ErrorDetails) -> str:
    """Describe a pydantic `error` as a phrase that follows the name of the invalid value."""
    if error["type"] in _MESSAGE_BY_ERROR_TYPE:
        return _MESSAGE_BY_ERROR_TYPE[error["type"]]
    return error["msg"].removeprefix("Value error, ").replace("Input should", "must")


def validate_document(model: type[M], document: YamlDocument) -> M:
    """Validate `document` against `model`. Raise the first error, with its file name and line number."""
    try:
        return model.model_validate(document.value)
    except ValidationError as failure:
        error = failure.errors()[0]
        key_path = tuple(part for part in error["loc"] if part != "[key]")
        if error["type"] == "unknown_key":
            raise document.build_error(
                (*key_path, error["ctx"]["key"]), error["msg"], error["ctx"]["hint"]
            ) from failure
        keys = [part for part in key_path if isinstance(part, str)]
        subject = f"`{keys[-1]}`" if keys else "the file"
        problem = f"{subject} {describe_error(error)}"
        if isinstance(error["input"], str):
            problem += f' (found "{error["input"]:.60}")'
        raise document.build_error(key_path, problem, "fix that line.") from failure
