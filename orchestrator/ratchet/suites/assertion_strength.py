"""Text heuristics, for any language, that detect an assertion which is clearly weaker than the one it replaces."""

import re

from orchestrator.ratchet.suites import tokens

_EXACT_COMPARISON = (
    r"===?|\b(?:assert(?:_eq|\w*Equals?)|toBe|to(?:Strict)?Equal|(?:deep|strict|deepStrict)?[Ee]qual|eql)\b"
)
_LOOSE_COMPARISON = (
    r"[<>]=|\s[<>]\s|!==?|\|\||\b(?:or|in|is not|isinstance|approx|startswith|assert_ne"
    r"|assert(?:In|IsNotNone|IsInstance|Not\w*Equal|Greater\w*|Less\w*|AlmostEqual)"
    r"|toBe(?:Truthy|Defined|CloseTo|Greater\w+|Less\w+|InstanceOf)|toContain|toMatchObject|not\.to\w+|any(?:thing)?"
    r"|Not(?:Nil|Empty|Zero|Equal)|[Cc]ontains|includes|is_some|is_ok|InDelta)\b"
)
_LOOSE_GO_CONDITION = r"\s[<>]=?\s|&&"
_TRUTHINESS_ASSERTION = r"\s*(?:assert\s+|(?:self\.assertTrue|assert(?:\.ok|!)?)\()[\w.]+(?:\(.*\))?\)?;?\s*"
_EXPECTED_EXCEPTION = r"\b(?:raises|assertRaises)\(\s*([\w.]+)"
_TOLERANCE = r"\b(?:abs|rel|atol|rtol|delta)\s*=\s*([\d.]+(?:e-?\d+)?)"
_OR_TRUE = r"(?:\bor|\|\|)\s+(?:[Tt]rue|1)\b"


def is_tautology(assertion: str) -> bool:
    """Return whether `assertion` can never fail, such as `assert True` or `assert x == x`."""
    if not tokens.find_identifiers(assertion) or re.search(_OR_TRUE, assertion):
        return True
    left, operator, right = re.sub(r"^assert\b|\s", "", assertion).partition("==")
    return bool(operator) and left == right


def is_looser(old: str, new: str) -> bool:
    """Return whether the assertion `new` tests the same subject as `old`, and accepts more results."""
    if _has_broader_exception(old, new):
        return True
    if not tokens.find_identifiers(new) <= tokens.find_identifiers(old):
        return False  # The new assertion tests a different subject.
    if _parse_tolerance(new) > _parse_tolerance(old):
        return True
    old_code, new_code = tokens.strip_strings(old), tokens.strip_strings(new)
    if old_code.startswith("if "):  # In Go, the condition describes the failure.
        is_old_exact = "!=" in old_code and not re.search(_LOOSE_GO_CONDITION, old_code)
        return is_old_exact and bool(re.search(_LOOSE_GO_CONDITION, new_code))
    if not re.search(_EXACT_COMPARISON, old_code):
        return False
    if set(re.findall(_LOOSE_COMPARISON, new_code)) - set(re.findall(_LOOSE_COMPARISON, old_code)):
        return True
    removed_literals = tokens.count_literals(old) - tokens.count_literals(new)
    if not removed_literals or re.search(_EXACT_COMPARISON, new_code):
        return False
    return bool(re.fullmatch(_TRUTHINESS_ASSERTION, new_code))


def _has_broader_exception(old: str, new: str) -> bool:
    old_match, new_match = re.search(_EXPECTED_EXCEPTION, old), re.search(_EXPECTED_EXCEPTION, new)
    if not old_match or not new_match:
        return False
    return old_match[1] != new_match[1] and new_match[1] in ("Exception", "BaseException")


def _parse_tolerance(assertion: str) -> float:
    match = re.search(_TOLERANCE, assertion)
    try:
        return float(match[1]) if match else 0.0
    except ValueError:
        return 0.0
