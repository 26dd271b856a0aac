import pytest

from orchestrator.system import globs
from orchestrator.system.files import decode_text

TEXT = "café – “one”\ntwo\n"  # noqa: RUF001


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_decoding_handles_encoding_and_line_ending(encoding, line_end):
    assert decode_text(TEXT.replace("\n", line_end).encode(encoding)) == TEXT


def test_invalid_byte_does_not_affect_other_characters():
    assert decode_text(b"caf\xe9 " + "Größe 日本語".encode()) == "café Größe 日本語"


@pytest.mark.parametrize(
    ("path", "patterns", "expected"),
    [
        ("a/b/c.py", ["*.py"], True),
        ("a/b/c.py", ["/c.py"], False),
        ("a/b/c.py", ["a"], True),
        ("a/b/c.py", ["a/*.py"], False),
        ("a/b/c.py", ["a/**/*.py"], True),
        ("a/b/c.py", ["./a/b"], True),
        ("a/b/c.py", ["**", "!/a/b/c.py"], False),
        ("a/b/c.py", [], False),
        ("pages/[id].ts", ["pages/[id].ts"], True),
        ("pages/[id].ts", ["**", "!/pages/[id].ts"], False),
        ("pages/[id].ts", [r"\[id\].ts"], True),
        ("tests/a.py", ["!tests/a.py", "tests/"], True),
        ("tests/u/a.py", ["tests/**", "!tests/u"], False),
        ("tests/a.py", ["**", "!tests/"], False),
        ("src/deep/a.py", ["src/**.py"], True),
        ("#1.txt", ["#*"], True),
        ("data/b.csv", ["data/[z-a]*.csv"], False),
        ("a", ["a\\"], False),
    ],
)
def test_globs_follow_gitignore_semantics(path, patterns, expected):
    assert globs.matches_any(path, patterns) is expected
