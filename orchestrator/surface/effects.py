"""Classification of an operation's side effects. The HTTP method is not enough: some APIs uninstall an app on GET."""

import re

from orchestrator.surface.model import Effect, split_words

_DESTRUCTIVE_VERBS = frozenset(
    split_words(
        "delete remove destroy purge revoke uninstall wipe erase kick drop terminate reset invalidate flush clear"
    )
)
_WRITE_VERBS = frozenset(
    split_words(
        "create add set update edit send post publish push open close start stop run execute trigger cancel enable "
        "disable approve reject invite share exchange connect login logout log sign subscribe unsubscribe archive "
        "upload move rename activate deactivate confirm accept restart install register request submit apply "
        "mark reboot shutdown"
    )
)
_READ_WORDS = frozenset(
    split_words(
        "get list info history search find fetch read test members replies lookup identity conversations logs view "
        "show query count status"
    )
)
_FILE_EXTENSION_PATTERN = re.compile(
    r"\.(?:json|xml|ya?ml|csv|txt|pdf|html?|php|aspx?|jsp|do|cgi|rss|ics|zip|png|jpe?g|svg|mp3|wav)$"
)


def classify_effect(method: str, path: str, operation_id: str, description: str) -> Effect:
    """Return the effect implied by `method` and by the verbs in `path`, `operation_id` and `description`.

    `operation_id` is empty if the spec declares none.
    """
    segment = _get_last_segment(path)
    is_rpc = "." in segment or ":" in segment
    action_words = split_words(re.split(r"[.:]", segment)[-1])
    verbs = _extract_description_verbs(description)
    if is_rpc:
        verbs.update(action_words[:1])
    else:
        verbs |= _extract_name_verbs(action_words, split_words(operation_id))
    if method == "DELETE" or verbs & _DESTRUCTIVE_VERBS:
        return "destructive"
    if method not in ("GET", "HEAD", "OPTIONS") or verbs & _WRITE_VERBS:
        return "write"
    # In an RPC-style path, the HTTP method is meaningless, so only the procedure name can indicate a read.
    if is_rpc and _READ_WORDS.isdisjoint(_get_first_and_last(action_words) + split_words(segment)[:1]):
        return "write"
    return "read"


def _get_last_segment(path: str) -> str:
    """Return the last segment of `path` that is not a parameter, without its file extension."""
    segments = [segment for segment in path.split("/") if segment and "{" not in segment]
    return _FILE_EXTENSION_PATTERN.sub("", segments[-1]) if segments else ""


def _extract_description_verbs(description: str) -> set[str]:
    words = split_words(description)
    if not words:
        return set()
    return {words[0], words[0].removesuffix("s")}


def _extract_name_verbs(action_words: list[str], id_words: list[str]) -> set[str]:
    """Return the possible verbs in the last path segment (`action_words`) and the operation id (`id_words`)."""
    if not id_words or id_words[0] not in _READ_WORDS:
        return set(_get_first_and_last(action_words) + _get_first_and_last(id_words))
    # The words that follow a read verb, as in `getResetStatus`, are nouns.
    if len(action_words) == 1:
        return set(action_words)
    return {word for word in action_words[:1] if word in _DESTRUCTIVE_VERBS and word not in id_words}


def _get_first_and_last(words: list[str]) -> list[str]:
    return words[:1] + words[-1:]
