"""What known programs do with their arguments. Any other program is assumed to be a wrapper that executes them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

# These programs read the files in their arguments, and do not execute them.
TEXT_TOOLS = re.compile(
    r"echo|printf|test|\[\[?|true|false|exit|set|export|cat|tee|head|tail|[ef]?grep|rg|sed|cut|tr|sort|uniq|wc|jq|yq"
    r"|diff|cmp|comm|ls|stat|file|cp|mv|rm|ln|mkdir|touch|chmod|tar|git|which|type|\w+sum"
)
# These analyze, compile or import the files in their arguments.
CODE_TOOLS = re.compile(
    r"[\w-]*(lint|fmt|format)\w*|ruff|flake8|black|isort|d?mypy|(based)?pyright|pyflakes|pycodestyle|bandit|codespell"
    r"|shellcheck|checkbashisms|prettier|biome|tsc|rubocop|phpstan|phpcs|psalm|py_compile|compileall|doctest"
    r"|cc|cxx|gcc|[cg]\+\+|clang[\w+-]*|rustc|javac|py\.?test|unittest|jest|vitest|mocha|rspec|phpunit|pest"
)


@dataclass(frozen=True)
class Interpreter:
    """The command-line syntax of an interpreter. Each field is a regex."""

    name: str
    inline_option: str = "-e|--eval"  # The next argument is the source code.
    value_option: str = ""  # The next argument is the option's value.
    parse_only_option: str = "--check"  # The operand is not executed as a script.


SHELL = Interpreter(r"(ba|da|z|k|a)?sh|source|\.", r"-[a-z]*c[a-z]*", r"[-+][a-z]*[oO]", "-n")
_INTERPRETERS = (
    SHELL,
    Interpreter(r"(python|pypy)[\d.]*", "-c", "-[WX]"),
    Interpreter(
        "node|tsx|ts-node|deno|bun", "-[ep]|--eval", "-r|--(require|import|loader|env-file)", "-c|--check|--test"
    ),
    Interpreter("ruby|perl", value_option="-[Ir]", parse_only_option="-w?cw?"),
    Interpreter("php", "-r", "-[cd]", "-l"),
    Interpreter("lua|luajit|Rscript|julia|elixir|groovy|pwsh|fish|tclsh|expect|bats"),
)


@dataclass(frozen=True)
class InterpreterCall:
    """What an interpreter's arguments make it execute. With no field set, it executes no file."""

    inline_source: str = ""
    module: str = ""  # From `-m`.
    script: str = ""
    arguments: tuple[str, ...] = ()  # Those of `module` or `script`.
    reads_stdin: bool = False  # It has no operand, so its input, or `xargs`, supplies the script.


def find_interpreter(name: str) -> Interpreter | None:
    return next((interpreter for interpreter in _INTERPRETERS if re.fullmatch(interpreter.name, name)), None)


def parse_interpreter_call(interpreter: Interpreter, arguments: Sequence[str]) -> InterpreterCall:
    """Return what `interpreter` executes when it is called with `arguments`."""
    remaining = iter(arguments)
    for argument in remaining:
        if re.fullmatch(interpreter.parse_only_option, argument):
            return InterpreterCall()
        if re.fullmatch(interpreter.inline_option, argument):
            return InterpreterCall(inline_source=next(remaining, ""))
        if argument == "-m":
            return InterpreterCall(module=next(remaining, ""), arguments=tuple(remaining))
        if argument == "-":
            break
        if re.fullmatch(interpreter.value_option, argument):
            next(remaining, "")
        elif not argument.startswith("-") and argument != "run":
            return InterpreterCall(script=argument, arguments=tuple(remaining))
    return InterpreterCall(reads_stdin=True)
