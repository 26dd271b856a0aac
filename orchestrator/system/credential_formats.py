"""Recognition of credentials by their format: issuers' tokens, private keys and credentials in URLs.

Importing detect-secrets takes longer than a whole iteration, and some of its patterns take quadratic time. So a pattern
is loaded only when its issuer's prefix occurs, and is matched once for each word with that prefix.
"""

import re
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from typing import NamedTuple

JWT = "json-web-token"
PRIVATE_KEY = "private-key"
# These are typical development passwords. Masking one protects nothing, and corrupts every message with that word.
PLACEHOLDERS = ("password", "secret", "changeme", "example", "default", "testing", "postgres", "development")


class Credential(NamedTuple):
    """The credential at `text[start:end]`. Its `kind` has a hyphen, so it is never the name of a variable."""

    start: int
    end: int
    kind: str


class _TokenFormat(NamedTuple):
    kind: str
    prefixes: tuple[str, ...]
    detector: str = ""  # The class in `detect_secrets.plugins` that has the patterns.
    pattern: str = ""  # For a format that detect-secrets lacks.


_TOKEN_FORMATS = (
    _TokenFormat("aws-key", ("AKIA", "ASIA", "ABIA", "ACCA"), "aws.AWSKeyDetector"),
    _TokenFormat("azure-key", ("AccountKey=",), "azure_storage_key.AzureStorageKeyDetector"),
    _TokenFormat("github-token", ("ghp_", "gho_", "ghu_", "ghs_", "ghr_"), "github_token.GitHubTokenDetector"),
    _TokenFormat(
        "gitlab-token",
        ("glpat-", "gldt-", "glft-", "glsoat-", "glrt-", "glcbt-", "glimt-", "glptt-", "glagent-", "gloas-"),
        "gitlab_token.GitLabTokenDetector",
    ),
    _TokenFormat(JWT, ("eyJ",), "jwt.JwtTokenDetector"),
    _TokenFormat("openai-key", ("sk-",), "openai.OpenAIDetector"),
    _TokenFormat("pypi-token", ("pypi-AgE",), "pypi_token.PypiTokenDetector"),
    _TokenFormat("sendgrid-key", ("SG.",), "sendgrid.SendGridDetector"),
    _TokenFormat("slack-token", ("xox", "https://hooks.slack.com/"), "slack.SlackDetector"),
    _TokenFormat("square-secret", ("sq0csp-",), "square_oauth.SquareOAuthDetector"),
    _TokenFormat("stripe-key", ("sk_live_", "rk_live_"), "stripe.StripeDetector"),
    _TokenFormat("anthropic-key", ("sk-ant-",), pattern=r"sk-ant-[\w-]{24}"),
    _TokenFormat("github-token", ("github_pat_",), pattern=r"github_pat_[A-Za-z0-9]{20}"),
    _TokenFormat("google-key", ("AIza",), pattern=r"AIza[\w-]{35}"),
    _TokenFormat("huggingface-token", ("hf_",), pattern=r"hf_[A-Za-z0-9]{34}"),
    _TokenFormat("npm-token", ("npm_", "_authToken="), pattern=r"npm_[A-Za-z0-9]{36}|_authToken=[\w-]{20}"),
    _TokenFormat("openai-key", ("sk-proj-",), pattern=r"sk-proj-[\w-]{24}"),
)
_MAX_TOKEN_LENGTH = 8192
# A token starts a word, or follows a backslash escape, a percent escape or a color code.
_WORD_START_PATTERN = re.compile(r"(?<!\w)|(?<=\\[nrt])|(?<=%[0-9A-F]{2})|(?<=[\[;]\dm)|(?<=[\[;]\d\dm)", re.ASCII)
_WORD_REST_PATTERN = re.compile(r"[\w-]*", re.ASCII)
_JWT_REST_PATTERN = re.compile(r"[\w-]*(?:\.[\w-]+)?", re.ASCII)
# detect-secrets matches only a key's header, and the body is the secret. A test runner may prefix each line.
_PRIVATE_KEY_PATTERN = re.compile(
    r"-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
    r"(?:(?=(?:(?!-----).){0,80}?[A-Za-z0-9+/]{20}|\s+Proc-Type)(?:(?!-----).){20,16000}+-----END [A-Z0-9 ]{1,40}-----"
    r"|(?:(?:\s|\\n)++[A-Za-z0-9+/=]{20,}+)++)",
    re.DOTALL,
)
_URL_CREDENTIAL_PATTERNS = (
    re.compile(r"://[^\s:/?#\[\]\"'<>]*+:([^\s/\[\]\"<>]+)@(?=[\w\[])"),
    re.compile(r"://([\w-]{20,}+)@"),  # A token in place of the user name.
    re.compile(
        r"[?&](?:(?:access|auth|private)_token|token|api_?key|client_secret|password|sig|X-Amz-Signature)"
        r"=([\w%+/=~.-]{8,})",
        re.IGNORECASE,
    ),
)
_URL_PLACEHOLDER_PATTERN = re.compile(rf"{'|'.join(PLACEHOLDERS)}|pass|passwd|pwd?|\*+|%s|\$\w+|\$?\{{.*\}}", re.I)


def find_tokens(text: str) -> Iterator[Credential]:
    """Yield the private keys and the tokens in well-known formats in `text`, in no particular order."""
    for match in _PRIVATE_KEY_PATTERN.finditer(text):
        yield Credential(*match.span(), PRIVATE_KEY)
    for token_format in _TOKEN_FORMATS:
        for prefix in token_format.prefixes:
            yield from _find_prefixed_tokens(text, prefix, token_format)


def find_url_credentials(text: str) -> Iterator[Credential]:
    """Yield the passwords and tokens in the URLs in `text`, except placeholders such as `${PASSWORD}`."""
    if "://" not in text:
        return
    for pattern in _URL_CREDENTIAL_PATTERNS:
        for match in pattern.finditer(text):
            if not _URL_PLACEHOLDER_PATTERN.fullmatch(match[1]):
                yield Credential(*match.span(1), "url-credential")


def _find_prefixed_tokens(text: str, prefix: str, token_format: _TokenFormat) -> Iterator[Credential]:
    end = 0
    while (start := text.find(prefix, end)) >= 0:
        end = start + len(prefix)
        if not _WORD_START_PATTERN.match(text, start):
            continue
        end = _skip_pattern(_WORD_REST_PATTERN, text, end)
        if end - start < 12 and prefix != "xox":  # No token is this short, so the import is avoided.
            continue
        if text.endswith("EXAMPLE", start, end):  # The keys in AWS's documentation.
            continue
        for pattern in _load_patterns(token_format):
            if match := pattern.match(text, start, start + _MAX_TOKEN_LENGTH):
                rest_pattern = _JWT_REST_PATTERN if token_format.kind == JWT else _WORD_REST_PATTERN
                end = _skip_pattern(rest_pattern, text, match.end())
                yield Credential(start, end, token_format.kind)
                break


def _skip_pattern(pattern: re.Pattern[str], text: str, index: int) -> int:
    match = pattern.match(text, index)
    return match.end() if match else index


@cache
def _load_patterns(token_format: _TokenFormat) -> tuple[re.Pattern[str], ...]:
    if token_format.pattern:
        return (re.compile(token_format.pattern),)
    module_name, class_name = token_format.detector.split(".")
    return tuple(getattr(import_module(f"detect_secrets.plugins.{module_name}"), class_name).denylist)
