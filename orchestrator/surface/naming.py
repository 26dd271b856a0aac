"""Generation of tool names that are unique, at most 64 characters long, and accepted by every MCP client."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence

from orchestrator.surface.model import Operation, split_words

MAX_NAME_LENGTH = 64
_METHOD_VERBS = {"GET": "get", "POST": "create", "PUT": "update", "PATCH": "update", "DELETE": "delete"}
_GENERIC_WORDS = {
    *_METHOD_VERBS.values(),
    *("list", "post", "put", "fetch", "details", "detail", "info", "data", "item", "all", "by", "id"),
}
_STOP_WORDS = {
    *("a", "an", "the", "of", "in", "to", "for", "from", "on", "with", "at"),
    *("new", "existing", "single", "specific", "given", "all", "this", "that", "s"),
}
_PLACEHOLDER_WORDS = {"op", "operation", "endpoint", "handler", "action"}
_MAX_SUMMARY_WORDS = 5
_IGNORED_PATH_WORD_PATTERN = re.compile(r"api|rest|json|xml|using|v?\d+")


def sanitize_name(name: str, salt: str = "") -> str:
    """Return `name` as a valid tool name. A hash is appended if it is too long or if `salt` is not empty."""
    name = re.sub(r"[^A-Za-z0-9_-]+", "_", name).strip("_") or "tool"
    if len(name) <= MAX_NAME_LENGTH and not salt:
        return name
    digest = hashlib.sha256((name + salt).encode(errors="replace")).hexdigest()
    suffix = digest[:6].translate(str.maketrans("0123456789", "ghijklmnop"))
    return f"{name[: MAX_NAME_LENGTH - 7]}_{suffix}"


def assign_baseline_names(operations: Sequence[Operation]) -> dict[str, str]:
    """Map each operation id to the name that its tool has unless a rename is approved."""
    counts = Counter(sanitize_name(operation.id).lower() for operation in operations)
    names = {}
    for operation in operations:
        name = sanitize_name(operation.id)
        has_collision = counts[name.lower()] > 1
        names[operation.id] = sanitize_name(operation.id, salt=operation.id) if has_collision else name
    return names


def extract_path_nouns(path: str) -> list[str]:
    """Return the words of `path`, without parameters, version numbers and words such as `api`."""
    literal_path = re.sub(r"\{[^}]*\}", "", path)
    return [word for word in split_words(literal_path) if not _IGNORED_PATH_WORD_PATTERN.fullmatch(word)]


def propose_names(operations: Sequence[Operation]) -> dict[str, str]:
    """Map each operation id to a verb-object name. Duplicates are disambiguated by path, never by a number.

    No proposed name is the baseline name of another operation, so names stay unique whichever renames are approved.
    """
    baseline_names = assign_baseline_names(operations)
    baseline_owners = {name.lower(): operation_id for operation_id, name in baseline_names.items()}
    candidates = {operation.id: _list_candidate_names(operation) for operation in operations}
    names: dict[str, str] = {}
    for level in range(3):
        pending_names = {
            operation_id: choices[level] for operation_id, choices in candidates.items() if operation_id not in names
        }
        counts = Counter([*pending_names.values(), *names.values()])
        for operation_id, name in pending_names.items():
            if counts[name] == 1 and baseline_owners.get(name, operation_id) == operation_id:
                names[operation_id] = name
    return {operation_id: names.get(operation_id, baseline_names[operation_id]) for operation_id in candidates}


def _list_candidate_names(operation: Operation) -> list[str]:
    """Return three names for `operation`, from the shortest to the most specific."""
    id_words = split_words(re.sub(r"Using[A-Z]+|[_-]?\d+$", "", operation.id))
    if operation.method == "SOAP":
        return [sanitize_name("_".join(id_words))] * 3
    path_nouns = extract_path_nouns(operation.path)
    base_words = _choose_base_words(operation, id_words)
    if set(base_words) <= _GENERIC_WORDS:
        long_words = [_choose_verb(operation), *path_nouns]
        short_words = long_words if path_nouns else base_words
    else:
        long_words = base_words + [word for word in path_nouns if word not in base_words]
        short_words = base_words
    parameters = re.findall(r"\{([^}]*)\}", operation.path)
    parameter_words = ["by", *split_words(parameters[-1])] if parameters else []
    return [sanitize_name("_".join(words)) for words in (short_words, long_words, long_words + parameter_words)]


def _choose_base_words(operation: Operation, id_words: list[str]) -> list[str]:
    """Return the words of the summary if it is short and more specific than the id, and otherwise `id_words`.

    The summary is more specific if its nouns are a proper superset of the id's, or if the id is derived from the path.
    """
    summary_words = [word for word in split_words(operation.summary.partition(". ")[0]) if word not in _STOP_WORDS]
    id_nouns = set(id_words) - _GENERIC_WORDS - _PLACEHOLDER_WORDS - set(summary_words[:1])
    summary_nouns = set(summary_words[1:]) - _GENERIC_WORDS
    is_derived_id = id_words == [operation.method.lower(), *split_words(operation.path)]
    is_more_specific = id_nouns < summary_nouns or (is_derived_id and bool(summary_nouns))
    return summary_words if is_more_specific and len(summary_words) <= _MAX_SUMMARY_WORDS else id_words


def _choose_verb(operation: Operation) -> str:
    if operation.method == "GET" and operation.list_item_fields:
        return "list"
    return _METHOD_VERBS.get(operation.method, "check")
