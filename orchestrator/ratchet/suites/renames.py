"""Detection of renamed definitions. Updating a test to use the new name is not a weakening."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TypeAlias

from tree_sitter import Node

from orchestrator.checks import path_patterns
from orchestrator.checks.change import Change
from orchestrator.ratchet.suites import syntax
from orchestrator.system.files import decode_text

_DEFINITION_TYPE = (
    r".*(_definition|_declaration|_declarator|_item|_spec|_signature|parameter|parameters|_elem|assignment(_expression)?)"
    r"|enum_variant|enum_body"
)
_MIN_SIMILARITY = 0.5
_MAX_CANDIDATES = 50  # The number of new names that are compared with each old name.

_Name: TypeAlias = tuple[str, str]  # A name and the type of the node that defines it.
_Definitions: TypeAlias = dict[_Name, list[Node]]
_Words: TypeAlias = dict[_Name, frozenset[str]]  # The words in the definitions of a name, excluding changed names.


def find_removed_names(changes: Sequence[Change]) -> set[str]:
    """Return the names whose definitions `changes` remove and do not add to another file."""
    removed, added = _diff_definitions(changes)
    return {name for name, _ in removed} - {name for name, _ in added}


def _diff_definitions(changes: Sequence[Change]) -> tuple[_Definitions, _Definitions]:
    removed: _Definitions = {}
    added: _Definitions = {}
    for path, before, after in changes:
        old, new = _find_changed_definitions(path, before, after)
        removed |= {key: nodes for key, nodes in old.items() if key not in new}
        added |= {key: nodes for key, nodes in new.items() if key not in old}
    for moved_key in removed.keys() & added.keys():
        del removed[moved_key], added[moved_key]
    return removed, added


def find_renames(changes: Sequence[Change]) -> dict[str, str]:
    """Map each old name to the new name whose definition has the same or similar words."""
    removed, added = _diff_definitions(changes)
    if not removed or not added:
        return {}
    changed_names = {name for name, _ in [*removed, *added]}
    old_words, new_words = _collect_words(removed, changed_names), _collect_words(added, changed_names)
    renames: dict[str, str] = {}
    used_names: set[str] = set()
    for find_pairs in (_find_identical_pairs, _find_similar_pairs):
        for old_name, new_name in find_pairs(old_words, new_words):
            if old_name not in renames and new_name not in used_names:
                renames[old_name] = new_name
                used_names.add(new_name)
        old_words = {key: words for key, words in old_words.items() if key[0] not in renames}
        new_words = {key: words for key, words in new_words.items() if key[0] not in used_names}
    return renames


def _collect_words(definitions: _Definitions, changed_names: set[str]) -> _Words:
    nodes = {node for name_nodes in definitions.values() for node in name_nodes}
    words_by_node = {node: frozenset(re.findall(r"\w+", syntax.get_text(node))) - changed_names for node in nodes}
    return {
        key: frozenset(word for node in name_nodes for word in words_by_node[node])
        for key, name_nodes in definitions.items()
    }


def _find_identical_pairs(old: _Words, new: _Words) -> Iterator[tuple[str, str]]:
    unpaired_names: dict[object, deque[str]] = defaultdict(deque)
    for (name, kind), words in new.items():
        unpaired_names[kind, words].append(name)
    for (name, kind), words in old.items():
        if unpaired_names[kind, words]:
            yield name, unpaired_names[kind, words].popleft()


def _find_similar_pairs(old: _Words, new: _Words) -> Iterator[tuple[str, str]]:
    """Yield pairs of an `old` and a `new` name, in descending order of Jaccard similarity."""
    order = {key: index for index, key in enumerate(new)}
    names_by_word: dict[tuple[str, str], list[_Name]] = defaultdict(list)
    for key, words in new.items():
        for word in words:
            names_by_word[key[1], word].append(key)
    pairs = []
    for (name, kind), words in old.items():
        candidates = _select_candidates([names_by_word[kind, word] for word in sorted(words)])
        for key in sorted(candidates, key=order.__getitem__):
            similarity = len(words & new[key]) / len(words | new[key])
            if similarity >= _MIN_SIMILARITY:
                pairs.append((similarity, name, key[0]))
    for _, old_name, new_name in sorted(pairs, key=lambda pair: -pair[0]):
        yield old_name, new_name


def _select_candidates(name_lists: list[list[_Name]]) -> list[_Name]:
    """Return at most `_MAX_CANDIDATES` names from `name_lists`, preferring the lists of the rarest words."""
    candidates: dict[_Name, None] = {}
    for names in sorted(name_lists, key=len):
        candidates |= dict.fromkeys(names[:_MAX_CANDIDATES])
        if len(candidates) >= _MAX_CANDIDATES:
            break
    return list(islice(candidates, _MAX_CANDIDATES))


def _find_changed_definitions(
    path: str, before: bytes | None, after: bytes | None
) -> tuple[_Definitions, _Definitions]:
    """Return the definitions in `before` and in `after`, skipping the blocks that both have."""
    language = path_patterns.get_language(path)
    if language is None:
        return {}, {}
    old, new = (syntax.parse_source(language, decode_text(content or b"")) for content in (before, after))
    is_test_file = path_patterns.is_test_or_support_file(path)
    return _find_definitions(old, _hash_blocks(new), is_test_file), _find_definitions(
        new, _hash_blocks(old), is_test_file
    )


def _hash_blocks(root: Node) -> set[int]:
    """Return the hash of each multi-line node under `root`."""
    hashes, pending = set(), [root]
    while pending:
        node = pending.pop()
        if _is_block(node):
            hashes.add(hash(node.text))
            pending += node.named_children
    return hashes


def _is_block(node: Node) -> bool:
    return node.end_point[0] > node.start_point[0]


def _find_definitions(root: Node, unchanged_hashes: set[int], is_test_file: bool) -> _Definitions:
    definitions: _Definitions = {}
    pending = [root]
    while pending:
        node = pending.pop()
        if _is_block(node) and hash(node.text) in unchanged_hashes:
            continue
        pending += node.named_children
        # A renamed local variable in a test file must not justify a rename elsewhere.
        if re.fullmatch(_DEFINITION_TYPE, node.type) and (not is_test_file or _is_callable(node)):
            for name in _get_defined_names(node):
                definitions.setdefault((name, node.type), []).append(node)
    return definitions


def _is_callable(definition: Node) -> bool:
    value = syntax.get_field(definition, "value") or definition
    return bool(re.search(r"function|class|method", value.type))


def _get_defined_names(definition: Node) -> list[str]:
    targets = syntax.get_children(definition)
    if not definition.type.endswith(("parameters", "enum_body")):
        fields = [syntax.get_field(definition, name) for name in ("name", "left", "pattern", "property")]
        name_fields = [node for node in fields if node]
        targets = (name_fields or targets)[:1]
    names = [
        syntax.get_field(target, "attribute") or syntax.get_field(target, "property") or target for target in targets
    ]
    return [syntax.get_text(name) for name in names if name.type.endswith("identifier")]
