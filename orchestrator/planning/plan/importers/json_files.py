"""Parsing of other tools' JSON files, with line numbers for error messages."""

import json
import re
from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator

from orchestrator.config.yaml_file import YamlDocument, parse_yaml
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.text import strip_control_characters


class LenientModel(BaseModel):
    """A model that ignores unknown keys, which other tools add, and treats null and "" as absent."""

    model_config = ConfigDict(frozen=True, defer_build=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _sanitize_values(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {key: _strip_control_characters(value) for key, value in data.items() if value not in (None, "")}


def _strip_control_characters(value: object) -> object:
    if isinstance(value, list):
        return [strip_control_characters(item) if isinstance(item, str) else item for item in value]
    return strip_control_characters(value) if isinstance(value, str) else value


def parse_json_document(text: str, display_name: str) -> YamlDocument:
    """Parse `text` as JSON, recording each value's line. Error messages refer to the file as `display_name`."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        line_number, cause = 1, "it is too complex"
        if isinstance(error, json.JSONDecodeError):
            line_number, cause = error.lineno, error.msg
        message = f"{display_name}, line {line_number}: this is not valid JSON ({cause})."
        hint = "look for a missing or extra comma, a comment, or quotes other than ASCII double quotes."
        raise OrchestratorError(message, hint) from error
    # Only the YAML parser reports line numbers. It accepts any JSON once tabs, escapes and non-ASCII are masked.
    masked_text = re.sub(r"\\.|[^\n -~]", " ", text)
    return YamlDocument(display_name, value, parse_yaml(masked_text, display_name).line_numbers)
