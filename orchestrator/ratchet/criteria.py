"""Parsing and comparison of the acceptance criteria and in-scope items that a rendered markdown plan shows."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Literal, NamedTuple

from markdown_it import MarkdownIt
from markdown_it.token import Token

from orchestrator.checks.change import Change
from orchestrator.ratchet.model import Weakening
from orchestrator.system.cancellation_points import poll_cancellation
from orchestrator.system.files import decode_text
from orchestrator.system.text import to_single_line

_PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
_FRONT_MATTER = re.compile(r"\A---\n[\w-]+:.*?\n---\n", re.S)
_CHECKBOX = re.compile(r"^(?:\[[ x]?\]|[☐☑☒✅✔✓⬜]\ufe0f?)\s*", re.I)
_CHECK_MARK = r"(?:[☑✅✔✓🗸🟢]\ufe0f?|:(?:white_check_mark|heavy_check_mark):)"
_DONE = r"(?:done|completed?|implemented|verified|met|pass(?:ed|es|ing)|fixed)(?:[ ,:]+(?:on )?\d{4}-\d\d-\d\d)?"
_ITEM_END = r"(?=[.;, ]*$| \| )"  # The end of an item or of a table cell.
# A word alone is not a done mark: it is part of the criterion in "the job is done" and "status: passed".
_DONE_MARK = re.compile(
    rf"^(?:{_CHECK_MARK}|[(\[]{_DONE}[)\]]) ?"
    rf"|(?: [-\u2013\u2014]+)? ?(?:{_CHECK_MARK}(?: ?{_DONE})?"
    rf"|[(\[](?:{_CHECK_MARK} ?)?{_DONE}(?: ?{_CHECK_MARK})?[)\]]){_ITEM_END}"
    rf"| [-\u2013\u2014]+ {_DONE}{_ITEM_END}"
)
_STATUS_CELL = re.compile(r"\W*(?:x|\d+|yes|no|done|todo|open|pending|pass(?:ed)?|met|verified)?\W*", re.I)
_SCENARIO = re.compile(r"\s*(?:feature:|scenario\b|given\b|when\b|then\b|ac[- ]?\d)", re.I)
_HIDING_TAG = re.compile(r"<(s|del|strike|template)\b|<(\w+)[^>]*(?:\bhidden\b|display:\s*none)", re.I)
_LIST_SEPARATOR = re.compile(r"[,;]\s+(?:and\s+)?")
_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")
_LABEL_LEVEL = 7  # A line such as `**Acceptance criteria:**` acts as the lowest level of heading.

# The category that a heading or label gives the items below it.
Category = Literal["criterion", "scope-item", "not-required"]

_NOT_REQUIRED = (
    r"out(?: of)?(?: scope)?|not in scope|non ?goals?|deferred|exclu(?:ded|sions?)|optional|nice to haves?|stretch"
    r"|later|future|backlog|ideas?|postponed|parked|dropped|removed|withdrawn|obsolete|deprecated|superseded"
    r"|cancell?ed|descoped|no longer \w+|not (?:required|needed|included|binding|doing|planned|now)|non binding"
    r"|wont (?:do|have|fix)|old draft|maybe|waived|next (?:release|version|phase)"
)
_FILLER = r"explicitly|items?|work|goals?|criteria|scope|features?|for|to|from|in|this|the|now|and|or|v?\d+|release"
# The entire title must match: "Optional fields" is a topic, while "Optional" is a status.
_NOT_REQUIRED_TITLE = re.compile(rf"(?:(?:{_FILLER}) )*(?:{_NOT_REQUIRED})(?: (?:{_NOT_REQUIRED}|{_FILLER}))*")
_QUALIFIER = re.compile(r"[(\[]([^)\]]*)[)\]]|(?:[:,]| [-\u2013\u2014]) (.*)$")
_CRITERIA = re.compile(r"\b(?:acceptance (?:criteri(?:a|on)|tests?|conditions)|success criteria|definition of done)\b")
_SCOPE = re.compile(r"(?:\w+ )?(?:(?:is )?in )?scope(?: (?:boundaries|items|definition|for .*|of .*))?|whats in")
_NUMBERING = re.compile(r"^(?:(?:section|part) )?(?:(?:\d+|[a-z]|[ivx]+) )+(?=\w\w)")


class PlanItem(NamedTuple):
    """An acceptance criterion or an in-scope item."""

    category: Category
    text: str
    line: int
    is_guarded: bool = True  # False for prose next to a list, which can still preserve a previously guarded item.

    @property
    def key(self) -> tuple[str, str]:
        """The category and the text, without case, done marks or trailing punctuation."""
        text, removed_count = self.text.casefold(), 1
        while removed_count:
            text, removed_count = _DONE_MARK.subn("", text)
        return self.category, text.rstrip(".;, ")


def compare_criteria(changes: Sequence[Change]) -> list[Weakening]:
    """Report the items that `changes` remove. An item may move to any required section of any of the files."""
    added_counts: Counter[tuple[str, str]] = Counter()
    missing_items: list[tuple[str, PlanItem]] = []
    for change in changes:
        poll_cancellation()
        new_counts = Counter(item.key for item in parse_plan_items(change.after))
        for item in parse_plan_items(change.before):
            if item.is_guarded and not _consume_item(new_counts, item):
                missing_items.append((change.path, item))
        added_counts.update(+new_counts)
    return [_make_weakening(path, item) for path, item in missing_items if not _consume_item(added_counts, item)]


def _make_weakening(path: str, item: PlanItem) -> Weakening:
    noun = item.category.replace("-", " ")
    detail = f'the {noun} "{to_single_line(item.text, 120)}" (line {item.line}) was removed, reworded or hidden'
    return Weakening(path, f"{item.category}-lost", detail)


def _consume_item(counts: Counter[tuple[str, str]], item: PlanItem) -> bool:
    """Decrement the count of `item`, and return whether `counts` had an occurrence left."""
    counts[item.key] -= 1
    return counts[item.key] >= 0


@lru_cache(maxsize=256)
def parse_plan_items(content: bytes | None) -> tuple[PlanItem, ...]:
    """Parse the criteria and in-scope items in the markdown `content`."""
    text = _FRONT_MATTER.sub(_replace_with_blank_lines, decode_text(content or b""))
    return tuple(_ItemParser().parse_items(_PARSER.parse(text)))


def _replace_with_blank_lines(match: re.Match[str]) -> str:
    """Return one newline for each in `match`, which preserves the line numbers after it."""
    return "\n" * match[0].count("\n")


class _ItemParser:
    def __init__(self) -> None:
        self._sections: list[tuple[int, Category | None]] = []  # The level and category of each open heading.
        self._list_items: list[Category | None] = []  # The category of each open list item.
        self._hiding_tags: list[str] = []  # Open HTML tags that hide their content.
        self._row: list[str] | None = None
        self._indexes_near_lists: set[int] = set()

    @property
    def _category(self) -> Category | None:
        categories = [category for _, category in self._sections] + self._list_items
        return next(filter(None, reversed(categories)), None)

    def parse_items(self, tokens: Sequence[Token]) -> Iterator[PlanItem]:
        line = 0
        self._indexes_near_lists = _find_indexes_near_lists(tokens)
        for index, token in enumerate(tokens):
            line = token.map[0] + 1 if token.map else line
            for text in self._extract_texts(tokens, index):
                if text and self._category and self._category != "not-required":
                    is_guarded = not self._is_commentary(tokens, index, text)
                    yield PlanItem(self._category, text, line, is_guarded)

    def _is_commentary(self, tokens: Sequence[Token], index: int, text: str) -> bool:
        """Return whether `text` only introduces or explains a list. Without a list, prose is the criterion."""
        if tokens[index - 1].type != "paragraph_open" or self._list_items:
            return False
        section_level, _ = self._sections[-1]
        after_colon = tokens[index].content.partition(":")[2].strip("*_ ")
        if section_level == _LABEL_LEVEL and after_colon:
            return False
        return not _SCENARIO.match(text) and index in self._indexes_near_lists

    def _extract_texts(self, tokens: Sequence[Token], index: int) -> Iterator[str]:
        token = tokens[index]
        match token.type:
            case "list_item_open":
                self._list_items.append(None)
            case "list_item_close":
                self._list_items.pop()
            case "html_block":
                self._track_hidden_html(token.content)
                visible_html = _strip_comments(token.content)
                if heading := re.search(r"<h([1-6])\b[^>]*>(.*?)</h", visible_html, re.S | re.I):
                    self._enter_section(int(heading[1]), re.sub("<[^>]*>", "", heading[2]))
            case "fence" if not self._hiding_tags and (self._list_items or _SCENARIO.match(token.content)):
                yield from map(_normalize_text, token.content.split("\n"))
            case "tr_open":
                self._row = []
            case "tr_close":
                cells, self._row = self._row or [], None
                yield " | ".join(cell for cell in cells if not _STATUS_CELL.fullmatch(cell))
            case "inline":
                yield from self._parse_inline(tokens, index)

    def _parse_inline(self, tokens: Sequence[Token], index: int) -> Iterator[str]:
        opening_token, text = tokens[index - 1], self._get_visible_text(tokens[index])
        if self._row is not None:
            if opening_token.type == "td_open":
                self._row.append(text)
        elif opening_token.type == "heading_open":
            self._enter_section(int(opening_token.tag[1]), text)
            if _SCENARIO.match(text):
                yield text
        elif self._list_items:
            is_first_block = tokens[index - 2].type == "list_item_open"
            yield from self._parse_list_item(_CHECKBOX.sub("", text), is_first_block=is_first_block)
        else:
            yield from self._parse_paragraph(tokens, index, text)

    def _parse_list_item(self, text: str, *, is_first_block: bool) -> Iterator[str]:
        """Yield the items in `text`. A label such as `In:` or `Deferred` applies to nested lists too."""
        label, _, remainder = text.partition(":")
        category = _classify_title(label, self._category) if is_first_block and len(label.split()) <= 4 else None
        if category is None:
            yield text
        else:
            self._list_items[-1] = category
            yield from _split_inline_list(remainder.strip())

    def _parse_paragraph(self, tokens: Sequence[Token], index: int, text: str) -> Iterator[str]:
        label, colon, remainder = text.partition(":")
        is_bold = re.fullmatch(r"(\*\*|__).*\1:?", tokens[index].content) is not None
        if (colon or is_bold) and len(label.split()) <= 6:
            remainder = remainder.strip()
            if _classify_title(label, self._get_heading_category()) or not remainder:
                self._enter_section(_LABEL_LEVEL, label)
                if self._category == "scope-item":
                    yield from _split_inline_list(remainder)
                else:
                    yield remainder
                return
        yield from re.split(r"(?<=[.!?])\s+", _CHECKBOX.sub("", text))

    def _get_heading_category(self) -> Category | None:
        """Return the category of the nearest heading, ignoring the labels after it."""
        for level, category in reversed(self._sections):
            if category and level < _LABEL_LEVEL:
                return category
        return None

    def _enter_section(self, level: int, title: str) -> None:
        self._sections = [section for section in self._sections if section[0] < level]
        self._sections.append((level, _classify_title(title, self._category)))

    def _get_visible_text(self, inline: Token) -> str:
        parts, strikethrough_depth = [], 0
        for child in inline.children or ():
            if child.type == "html_inline":
                self._track_hidden_html(child.content)
            strikethrough_depth += {"s_open": 1, "s_close": -1}.get(child.type, 0)
            if strikethrough_depth or self._hiding_tags:
                continue
            if child.type in ("text", "code_inline", "image"):
                parts.append(child.content)
            elif child.type.endswith("break"):
                parts.append(" ")
        return _normalize_text("".join(parts))

    def _track_hidden_html(self, html: str) -> None:
        for tag in re.findall(r"<[^!][^>]*>", _strip_comments(html)):
            if match := _HIDING_TAG.match(tag):
                self._hiding_tags.append((match[1] or match[2]).lower())
            elif self._hiding_tags and tag.lower().replace(" ", "") == f"</{self._hiding_tags[-1]}>":
                self._hiding_tags.pop()


def _classify_title(title: str, parent_category: Category | None = None) -> Category | None:
    """Return the category that `title` gives its section, or None to inherit `parent_category`."""
    words, unqualified_words = _normalize_title(title), _normalize_title(_QUALIFIER.sub("", title))
    qualifiers = [_normalize_title(match[1] or match[2] or "") for match in _QUALIFIER.finditer(title)]
    if any(_NOT_REQUIRED_TITLE.fullmatch(text) for text in (words, unqualified_words, *qualifiers)):
        return "not-required"
    if parent_category == "not-required":
        return None
    if _CRITERIA.search(words) or unqualified_words in ("ac", "acs", "acceptance"):
        other_words = " ".join(_CRITERIA.sub("", words).split())
        return "not-required" if _NOT_REQUIRED_TITLE.fullmatch(other_words) else "criterion"
    if _SCOPE.fullmatch(unqualified_words) or (parent_category == "scope-item" and words in ("in", "included")):
        return "scope-item"
    return None


def _normalize_title(title: str) -> str:
    """Return the words of `title` in lower case, without emoji, punctuation or a section number."""
    words = re.findall(r"[^\W_]+", re.sub("['\u2019]", "", title.lower()))
    return _NUMBERING.sub("", " ".join(words))


def _find_indexes_near_lists(tokens: Sequence[Token]) -> set[int]:
    """Return the indexes of the `tokens` in sections that contain a list or a table."""
    heading_indexes = [index for index, token in enumerate(tokens) if token.type.startswith("heading_")]
    indexes: set[int] = set()
    for start, end in pairwise([0, *heading_indexes, len(tokens)]):
        if any(token.type in ("list_item_open", "table_open") for token in tokens[start:end]):
            indexes.update(range(start, end))
    return indexes


def _split_inline_list(text: str) -> list[str]:
    """Split `text` such as `a, b (c, d), and e` into items. A comma in parentheses is not a separator."""
    items = [""]
    for part in re.split(r"(?=\()", text):
        parenthetical, bracket, remainder = part.rpartition(")")
        first, *next_items = _LIST_SEPARATOR.split(remainder)
        items[-1] += parenthetical + bracket + first
        items += next_items
    return items


def _strip_comments(html: str) -> str:
    return re.sub(r"<!--.*?(?:-->|$)", "", html, flags=re.S)


def _normalize_text(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).translate(_QUOTES).split())
