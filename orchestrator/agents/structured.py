"""Parse a reply that must match a schema. No agent flag or API option guarantees that, so each reply is validated."""

import json
import re
from collections.abc import Callable
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from orchestrator.config.schema import describe_error

ModelT = TypeVar("ModelT", bound=BaseModel)

MAX_REPLY_CHARS = 512 * 1024
_OBJECT_START = re.compile(r'^[ \t]*(?:```(?:json)?\s*)?\{|(?<=: )\{|[*_`>:] ?\{(?=\s{0,40}")', re.M)


class InvalidReplyError(ValueError):
    """A reply does not match its schema. The message is sent back to the model."""


def parse_reply(
    text: str, model: type[ModelT], is_commentary: Callable[[dict[str, Any]], bool] = lambda _: False
) -> ModelT:
    """Validate the last JSON object in `text` against `model`. Agents surround it with prose and markup.

    An object is skipped, unless no other remains, if it has none of the model's fields or if `is_commentary` returns
    true for it, as for an example in a closing remark.
    """
    if len(text) > MAX_REPLY_CHARS:
        raise InvalidReplyError(f"the reply is longer than {MAX_REPLY_CHARS} characters")
    objects = _extract_json_objects(text)
    candidates = [
        json_object
        for json_object in objects
        if json_object.keys() & model.model_fields and not is_commentary(json_object)
    ]
    try:
        return model.model_validate((candidates or objects)[-1])
    except ValidationError as validation_error:
        problems = []
        for error in validation_error.errors()[:8]:
            location = ".".join(map(str, error["loc"])) or "the reply"
            problems.append(f"{location}: {describe_error(error)}")
        raise InvalidReplyError("; ".join(problems)) from validation_error


def _extract_json_objects(text: str) -> list[dict[str, Any]]:
    """Return the top-level JSON objects in `text`. Raise `InvalidReplyError` if there is none."""
    objects = []
    position = 0
    error_message = "the reply contains no JSON object"
    while match := _OBJECT_START.search(text, position):
        try:
            json_object, position = json.JSONDecoder().raw_decode(text, match.end() - 1)
            objects.append(json_object)
        except json.JSONDecodeError as error:
            # Skip the text up to the error: an object nested in a malformed one is not the answer.
            error_message = f"the reply is not valid JSON ({error})"
            position = max(match.end(), error.pos)
        except RecursionError as error:
            raise InvalidReplyError("the reply nests too deeply") from error
    if not objects:
        raise InvalidReplyError(error_message)
    return objects
