"""Masking of secrets in all text that is displayed or stored."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from urllib.parse import unquote

from orchestrator.system.credential_formats import JWT, PLACEHOLDERS, find_tokens, find_url_credentials
from orchestrator.system.text import strip_control_characters

Variable = tuple[str, str]  # A name and a value.

_SECRET_NAME_PATTERN = re.compile(
    r"(?:^|_)(?:TOKEN|KEY|APIKEY|SECRET|CREDENTIALS?)$|_(?:PASS|PWD|PAT)$|SECRET_|PASSW(?:OR)?D|PASSPHRASE", re.I
)
_MASK_PATTERN = re.compile(r"\[masked:([\w.]+)\]")

# Masking a shorter value, such as `1` or `true`, would corrupt ordinary output.
MIN_SECRET_LENGTH = 6
# A value of this length does not occur in a file by coincidence.
_MIN_DISTINCTIVE_LENGTH = 16
_WORD_PATTERN = re.compile(r"[A-Za-z][a-z]{,14}")
_ALPHANUMERIC_RUN_PATTERN = re.compile(r"[A-Za-z0-9]{12,}")


def is_secret_name(variable: str) -> bool:
    return bool(_SECRET_NAME_PATTERN.search(variable))


class SecretMasker:
    """Replaces secrets with `[masked:NAME]`.

    A variable is secret if its name looks like a secret's or is in `secret_names`. The password in a URL in any
    variable is the secret `NAME.password`. Only the masks of `environ` and `extra_variables` can be reversed, and not
    those of `dotenv_variables`, which come from `.env` files.
    """

    def __init__(
        self,
        environ: Mapping[str, str],
        secret_names: Iterable[str] = (),
        extra_variables: Mapping[str, str] | None = None,
        dotenv_variables: Sequence[Variable] = (),
    ) -> None:
        self.dotenv_variables = dotenv_variables
        explicit_names = set(secret_names)
        variables = list(_select_secrets((*(extra_variables or {}).items(), *environ.items()), explicit_names))
        self._value_by_name = dict(variables)
        self._secrets = [*_select_secrets(dotenv_variables, explicit_names), *variables]
        maskable = [
            (name, value)
            for name, value in (*filter(_is_generated_value, dotenv_variables), *self._secrets)
            if name in explicit_names or not _is_placeholder(name, value)
        ]
        self._word_values = {
            value for name, value in maskable if name not in explicit_names and _WORD_PATTERN.fullmatch(value)
        }
        # Output is displayed line by line, so each line of a multi-line value is masked separately.
        self._mask_by_fragment = {
            fragment: f"[masked:{name}]"
            for name, value in maskable
            for fragment in (value, *value.splitlines())
            if len(fragment) >= MIN_SECRET_LENGTH
        }
        # A mask maps to itself, so that text can be redacted twice.
        self._mask_by_fragment |= {mask: mask for mask in self._mask_by_fragment.values()}

    def redact_secrets(self, text: str) -> str:
        """Mask the secret values, the well-known token formats and the credentials in URLs in `text`."""
        return _mask_credentials(self.mask_text(text))

    def sanitize_text(self, text: str) -> str:
        """Redact `text` and strip its control characters. Truncate only afterwards, or part of a secret remains."""
        masked_text = self.mask_text(text)
        return self.redact_secrets(strip_control_characters(masked_text))

    def mask_text(self, text: str) -> str:
        """Mask only the values of variables in `text`. This is for commands, which `unmask_text` must restore."""
        return self._mask_values(text, exempt_values=())

    def mask_user_text(self, text: str) -> str:
        """Redact text that the user wrote, except passwords that are ordinary words: there they mean the word."""
        return _mask_credentials(self._mask_values(text, exempt_values=self._word_values))

    def is_same_user_text(self, first: str, second: str) -> bool:
        """Return whether `first` and `second` are equal, if either may have passed through `mask_user_text`."""
        return self.mask_user_text(self.unmask_text(first)) == self.mask_user_text(self.unmask_text(second))

    def find_secrets(self, text: str) -> set[str]:
        """Return the secrets in `text` that are too distinctive to occur in source code by coincidence."""
        values = {value for _, value in self._secrets if len(value) >= _MIN_DISTINCTIVE_LENGTH and value in text}
        # JSON web tokens are common as test data.
        return values | {text[start:end] for start, end, kind in find_tokens(text) if kind != JWT}

    def unmask_text(self, text: str) -> str:
        """Replace each mask in `text` with the variable's value, if it is set."""
        return _MASK_PATTERN.sub(lambda match: self._value_by_name.get(match[1], match[0]), text)

    def find_missing_variables(self, text: str) -> list[str]:
        """Return the variables that are masked in `text` and are not set in this environment."""
        return [name.partition(".")[0] for name in _MASK_PATTERN.findall(text) if name not in self._value_by_name]

    def _mask_values(self, text: str, exempt_values: Collection[str]) -> str:
        # A substring search is many times faster than an alternation, and most text has no secret.
        fragments = sorted((fragment for fragment in self._mask_by_fragment if fragment in text), key=len, reverse=True)
        if not fragments:
            return text
        return re.sub(
            "|".join(map(re.escape, fragments)),
            lambda match: match[0] if match[0] in exempt_values else self._mask_by_fragment[match[0]],
            text,
        )


def _select_secrets(variables: Iterable[Variable], explicit_names: Collection[str]) -> Iterator[Variable]:
    """Yield the secret `variables`, and the credentials in the URLs of all `variables`."""
    for name, value in variables:
        for index, (start, end, _) in enumerate(find_url_credentials(value)):
            password, password_name = value[start:end], f"{name}.password{index or ''}"
            if len(password) >= MIN_SECRET_LENGTH:
                yield f"{password_name}.decoded", unquote(password)
                yield password_name, password
        if (name in explicit_names or is_secret_name(name)) and len(value) >= MIN_SECRET_LENGTH:
            yield name, value


def _is_generated_value(variable: Variable) -> bool:
    """Return whether the value of `variable` has a long run of letters and digits, unlike a setting such as a host."""
    runs = _ALPHANUMERIC_RUN_PATTERN.findall(variable[1])
    is_location = "://" in variable[1] or variable[1].startswith(("/", ".", "~"))
    return not is_location and any(not run.isalpha() and not run.isdigit() for run in runs)


def _is_placeholder(name: str, value: str) -> bool:
    return value.lower() in (*PLACEHOLDERS, *name.lower().split("_"))


def _mask_credentials(text: str) -> str:
    parts = []
    index = 0
    for start, end, kind in sorted((*find_tokens(text), *find_url_credentials(text))):
        if start >= index:
            parts += [text[index:start], f"[masked:{kind}]"]
        index = max(index, end)
    return "".join([*parts, text[index:]])
