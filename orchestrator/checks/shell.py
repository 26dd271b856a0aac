"""Parse shell source into simple commands, without running or expanding it.

tree-sitter-bash recognizes the tokens: quotes, substitutions, redirections, comments and here-documents. Commands
are then delimited by the operators and newlines between those tokens, and not by the tree's `command` nodes, for two
reasons. The grammar sometimes merges the line after a pipeline into the pipeline's last command. And callers pass
text that is only approximately shell, such as Makefile recipes, whose tokens end up under `ERROR` nodes.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Language, Node

_PIPE_OPERATORS = frozenset({"|", "|&"})
_CONTROL_OPERATORS = _PIPE_OPERATORS | {"&&", "||", ";", "&", "(", ")", ";;", ";&", ";;&"}
_REDIRECT_OPERATORS = frozenset({"<", ">", ">>", ">|", "<&", ">&", "&>", "&>>", "<<", "<<-", "<<<"})
_RESERVED_WORDS = frozenset(
    {"if", "then", "elif", "else", "fi", "for", "select", "while", "until", "do", "done", "case", "in", "esac"}
    | {"function", "{", "}", "!"}
)

# Node types of the grammar.
_SUBSTITUTION_TYPES = frozenset({"command_substitution", "process_substitution"})
_TOKEN_TYPES = _SUBSTITUTION_TYPES | {
    *("string", "number", "array", "brace_expression", "heredoc_body"),
    *("simple_expansion", "expansion", "arithmetic_expansion"),
}
_IGNORED_TYPES = frozenset({"comment", "heredoc_end", "<&-", ">&-"})
_COMPOUND_TYPES = frozenset(
    {"if_statement", "while_statement", "for_statement", "c_style_for_statement", "case_statement", "case_item"}
    | {"compound_statement", "subshell", "function_definition"}
)
# The children of a compound node in these fields are not commands: loop variables, patterns and function names.
_HEADER_FIELDS = frozenset({"variable", "value", "name", "initializer", "update"})


@dataclass(frozen=True)
class Redirect:
    """A redirection. `2>log` has the `descriptor` "2", the `operator` ">" and the `target` "log"."""

    operator: str
    target: str
    descriptor: str = ""


@dataclass(frozen=True)
class SimpleCommand:
    """A command name with its arguments and redirections."""

    # Leading assignments are included. Quotes are removed, and expansions such as `$HOME` keep their source text.
    words: tuple[str, ...]
    redirects: tuple[Redirect, ...] = ()
    terminator: str = ""  # The control operator after the command, or "" at the end of a line.
    in_compound: bool = False  # Inside a conditional, a loop, a function, a subshell or braces.
    substitutions: tuple[str, ...] = ()  # The source inside each `$(...)`, `<(...)` or pair of backticks.

    @property
    def is_piped(self) -> bool:
        """Whether the command's standard output is piped into the next command."""
        return self.terminator in _PIPE_OPERATORS


@dataclass(frozen=True)
class ShellScript:
    """The result of `parse_shell`."""

    commands: tuple[SimpleCommand, ...]  # In source order.
    operators: frozenset[str]  # Every unquoted control or redirection operator. `$(` and `<(` count as "(".
    here_documents: tuple[str, ...]  # The body of each.
    has_syntax_error: bool

    @property
    def pipelines(self) -> list[list[SimpleCommand]]:
        """The commands grouped by pipeline. A command with no pipe is a pipeline of one."""
        pipelines: list[list[SimpleCommand]] = []
        for command in self.commands:
            if pipelines and pipelines[-1][-1].is_piped:
                pipelines[-1].append(command)
            else:
                pipelines.append([command])
        return pipelines


def parse_shell(source: str) -> ShellScript:
    """Parse `source`, which is a command line or a whole script.

    Invalid syntax does not raise. Each line is then parsed separately, so that an unclosed quote cannot hide the
    lines after it, and `has_syntax_error` is set.
    """
    source = source.replace("\\\n", " ")
    root = _parse_tree(source)
    builder = _ScriptBuilder()
    if root.has_error:
        for line in source.split("\n"):
            builder.add_tree(_parse_tree(line))
    else:
        builder.add_tree(root)
    return ShellScript(
        commands=tuple(builder.commands),
        operators=frozenset(builder.operators),
        here_documents=tuple(builder.here_documents),
        has_syntax_error=root.has_error,
    )


def _parse_tree(source: str) -> Node:
    from tree_sitter import Parser

    return Parser(_load_grammar()).parse(source.encode(errors="replace")).root_node


@cache
def _load_grammar() -> Language:
    import tree_sitter_bash
    from tree_sitter import Language

    return Language(tree_sitter_bash.language())


@dataclass(frozen=True)
class _Token:
    node: Node
    in_compound: bool = False
    in_test: bool = False  # Inside `[ ]` or `[[ ]]`, where `&&` and `>` are arguments and not operators.

    @property
    def symbol(self) -> str:
        """The token's text if it is punctuation or a reserved word, and otherwise ""."""
        return "" if self.node.is_named or self.in_test else self.node.type


@dataclass
class _PartialCommand:
    """The command that is being read."""

    words: list[str] = field(default_factory=list)  # Includes the targets of redirections.
    # Maps the index of a target in `words` to the redirection's operator and file descriptor.
    redirects: dict[int, tuple[str, str]] = field(default_factory=dict)
    substitutions: list[str] = field(default_factory=list)
    descriptor: str = ""  # Precedes the next redirection operator.
    is_word_open: bool = False  # The next token continues the last word, as in `--name="value"`.
    in_compound: bool = False

    def build_command(self, terminator: str) -> SimpleCommand:
        arguments: list[str] = []
        redirects: list[Redirect] = []
        for index, word in enumerate(self.words):
            if index in self.redirects:
                operator, descriptor = self.redirects[index]
                redirects.append(Redirect(operator, word, descriptor))
            else:
                arguments.append(word)
        return SimpleCommand(
            tuple(arguments), tuple(redirects), terminator, self.in_compound, tuple(self.substitutions)
        )


class _ScriptBuilder:
    """Groups the tokens of syntax trees into simple commands."""

    def __init__(self) -> None:
        self.commands: list[SimpleCommand] = []
        self.operators: set[str] = set()
        self.here_documents: list[str] = []
        self._partial = _PartialCommand()

    def add_tree(self, root: Node) -> None:
        source = root.text or b""
        previous_end = 0
        for token in _iterate_tokens(root):
            # A word that starts with a backslash may include the newline before it.
            start = token.node.end_byte - root.start_byte - len((token.node.text or b"").lstrip(b"\n"))
            gap = source[previous_end:start]
            if b"\n" in gap:
                self._end_command()
            elif gap:
                self._partial.is_word_open = False
            self._add_token(token)
            previous_end = token.node.end_byte - root.start_byte
        self._end_command()

    def _add_token(self, token: _Token) -> None:
        partial = self._partial
        if token.symbol in _CONTROL_OPERATORS:
            self.operators.add(token.symbol)
            self._end_command(token.symbol)
        elif token.symbol in _REDIRECT_OPERATORS:
            self.operators.add(token.symbol)
            partial.redirects[len(partial.words)] = (token.symbol, partial.descriptor)
            partial.descriptor = ""
            partial.is_word_open = False
        elif token.symbol in _RESERVED_WORDS:
            self._end_command()
        elif token.node.type == "file_descriptor":
            partial.descriptor = _get_text(token.node)
        elif token.node.type == "heredoc_body":
            self.here_documents.append(_get_text(token.node))
        elif token.node.type not in _IGNORED_TYPES:
            self._add_word_fragment(token)

    def _add_word_fragment(self, token: _Token) -> None:
        partial = self._partial
        if not partial.is_word_open:
            partial.words.append("")
        partial.words[-1] += _unquote_token(token.node)
        partial.is_word_open = True
        partial.in_compound |= token.in_compound
        partial.substitutions.extend(_find_substitutions(token.node))
        if token.node.type in _SUBSTITUTION_TYPES and _get_text(token.node).endswith(")"):
            self.operators.add("(")

    def _end_command(self, terminator: str = "") -> None:
        if self._partial.words:
            self.commands.append(self._partial.build_command(terminator))
        self._partial = _PartialCommand()


def _iterate_tokens(root: Node) -> Iterator[_Token]:
    """Yield the tokens under `root` in source order. This is iterative, since a long `&&` list is a deep tree."""
    stack = [_Token(child) for child in reversed(root.children)]
    while stack:
        token = stack.pop()
        node = token.node
        if node.start_byte == node.end_byte:  # Error recovery inserts empty nodes.
            continue
        if node.type in _TOKEN_TYPES or not node.child_count:
            yield token
            continue
        is_compound = node.type in _COMPOUND_TYPES
        in_test = token.in_test or node.type == "test_command"
        for index, child in reversed(list(enumerate(node.children))):
            if not (is_compound and node.field_name_for_child(index) in _HEADER_FIELDS):
                stack.append(_Token(child, token.in_compound or is_compound, in_test))


def _find_substitutions(token: Node) -> Iterator[str]:
    """Yield the source inside each outermost substitution in `token`."""
    stack = [token]
    while stack:
        node = stack.pop()
        if node.type in _SUBSTITUTION_TYPES:
            yield _get_text(node).removeprefix(node.children[0].type)[:-1]
        else:
            stack.extend(reversed(node.children))


def _unquote_token(token: Node) -> str:
    text = _get_text(token)
    if token.type == "string":
        return re.sub(r'\\([$`"\\])', r"\1", text[1:-1])
    if token.type == "raw_string":
        return text[1:-1]
    if token.type == "word":
        return re.sub(r"\\(.)", r"\1", text.lstrip("\n"))
    return text


def _get_text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")
