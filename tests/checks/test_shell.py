"""Parsing shell source into simple commands."""

import pytest

from orchestrator.checks.shell import Redirect, parse_shell


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("", []),
        ("# a comment", []),
        ("a 1 # b; c", [["a", "1"]]),
        ("a && b || c; d & e\nf", [["a"], ["b"], ["c"], ["d"], ["e"], ["f"]]),
        ("a \\\n  b", [["a", "b"]]),
        (r"""a 'b; c' "d \"e\" $F" g\ h "" """, [["a", "b; c", 'd "e" $F', "g h", ""]]),
        ("a --name='b c' d[1] {posargs} $E/f", [["a", "--name=b c", "d[1]", "{posargs}", "$E/f"]]),
        ("A=1 B='x y' a", [["A=1", "B=x y", "a"]]),
        ("export A=1", [["export", "A=1"]]),
        ("a > log b", [["a", "b"]]),
        ("! a", [["a"]]),
        ("[[ a && b ]] && c", [["[[", "a", "&&", "b", "]]"], ["c"]]),
        ("if a; then b; else c; fi", [["a"], ["b"], ["c"]]),
        ("for name in x y; do a; done", [["a"]]),
        ("case $1 in x) a;; y|z) b;; esac", [["a"], ["b"]]),
        ("f() { a; }; f", [["a"], ["f"]]),
        ("a $(b; c)", [["a", "$(b; c)"]]),
        ("\n  é 'ü'", [["é", "ü"]]),
        # The grammar merges the second line of each of these into the first.
        ("a | b | c\nd && e", [["a"], ["b"], ["c"], ["d"], ["e"]]),
        ("a\n\\b", [["a"], ["b"]]),
    ],
)
def test_source_is_split_into_unquoted_words(source, expected):
    script = parse_shell(source)

    assert [list(command.words) for command in script.commands] == expected
    assert not script.has_syntax_error


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("a > 'b c'", [Redirect(">", "b c")]),
        ("a >>log 2>&1", [Redirect(">>", "log"), Redirect(">&", "1", "2")]),
        ("< input a 2>/dev/null", [Redirect("<", "input"), Redirect(">", "/dev/null", "2")]),
        ("a '>' b", []),
    ],
)
def test_redirects_are_attached_to_their_command(source, expected):
    [command] = parse_shell(source).commands

    assert list(command.redirects) == expected


def test_commands_are_grouped_by_pipeline():
    pipelines = parse_shell("a | b > log && c |\n d; e").pipelines

    assert [[command.words[0] for command in pipeline] for pipeline in pipelines] == [["a", "b"], ["c", "d"], ["e"]]


def test_commands_inside_compound_are_marked():
    commands = parse_shell("a; (b); while c; do d; done; e").commands

    assert [command.words[0] for command in commands if command.in_compound] == ["b", "c", "d"]


def test_substitutions_keep_their_source():
    [command] = parse_shell("""a $(b $(c)) "x $(d)" `e` <(f) '$(g)'""").commands

    assert command.substitutions == ("b $(c)", "d", "e", "f")


@pytest.mark.parametrize(
    ("source", "expected"), [("a || b > c", {"||", ">"}), ("a $(b)", {"("}), ("""a '||' "$(b)" """, set())]
)
def test_operators_exclude_quoted_text(source, expected):
    assert parse_shell(source).operators == expected


def test_here_document_body_is_not_a_command():
    script = parse_shell("a <<EOF\nb\nEOF\nc")

    assert [command.words for command in script.commands] == [("a",), ("c",)]
    assert script.here_documents == ("b\n",)


def test_unclosed_quote_does_not_hide_subsequent_lines():
    script = parse_shell('a "b\nc d')

    assert script.has_syntax_error
    assert script.commands[-1].words == ("c", "d")


def test_long_command_list_does_not_exhaust_the_stack():
    assert len(parse_shell(" && ".join(["a"] * 3000)).commands) == 3000
