"""Find the script files and package scripts that a check executes, by reading its commands recursively.

The search fails closed. A program that `programs.py` does not list may be a wrapper, so each of its arguments that
can be executed is followed. A script's path that is computed at run time matches every file that it could name.
"""

import json
import posixpath
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from itertools import dropwhile, islice, pairwise, product

from orchestrator.checks import output_usage
from orchestrator.checks.programs import CODE_TOOLS, SHELL, TEXT_TOOLS, find_interpreter, parse_interpreter_call
from orchestrator.checks.shell import ShellScript, SimpleCommand, parse_shell

FileReader = Callable[[str], str | None]  # Takes a path relative to the repository root. None means no such file.
FileLister = Callable[[], Mapping[str, bool]]  # Returns whether each file in the repository is executable, by path.

# The words that may precede a program. Reserved words are listed for fragments that do not parse as compound commands.
_COMMAND_PREFIX = re.compile(
    r"\w+=.*|-.*|\d[\d.]*\w?|env|exec|time|timeout|nice|nohup|npx|uv|poetry|pdm|pipenv|run|if|then|else|do|!|\{"
)
_EXPANSION = re.compile(r"\$\(.*\)|`.*`|\$\{[^}]*\}|\$[\w@]+")
_ARGUMENT_FORWARDING = re.compile(r"\$\{?[@*]|argv\[1:\]|argv\.slice\(2\)")
_MAX_EXPANSIONS = 100
_CONFIG_OPTION = re.compile(r"--(config(uration)?(-file)?|rcfile|settings|options)")
_SOURCE_SUFFIXES = (".c", ".cc", ".cpp", ".cxx")  # For a compiler, `-c` precedes a source file.
_WORKSPACE_RUNNERS = ("turbo", "nx", "lerna")
_WORKSPACE_OPTION = re.compile(r"-[rwF]|-ws|--(recursive|filter|workspaces?)(=.*)?|workspaces?")
_PACKAGE_MANAGERS = ("npm", "yarn", "pnpm", "bun", "composer", "npm-run-all", "run-s", "run-p", *_WORKSPACE_RUNNERS)
_TASK_FILES_BY_TOOL = {
    "make": ("GNUmakefile", "makefile", "Makefile"),
    "just": ("justfile", "Justfile", ".justfile"),
    "task": ("Taskfile.yml", "Taskfile.yaml"),
    "rake": ("Rakefile",),
    "nox": ("noxfile.py",),
    "tox": ("tox.ini", "tox.toml"),
    "pre-commit": (".pre-commit-config.yaml",),
}
_MAKE_RULE = re.compile(r"^([^\s:=#][^:=\n]*):(?!=)([^\n]*)((?:\n(?:[ \t][^\n]*)?)*)", re.M)


@dataclass(frozen=True)
class EntryPoints:
    """What a list of commands executes."""

    files: frozenset[str]  # Paths relative to the repository root.
    package_scripts: frozenset[str]  # Script names, in any package.json.
    text: str  # The commands themselves, and the parts of `files` that they execute.
    programs: frozenset[str] = frozenset()  # The names of the external tools that may have configuration files.
    config_files: frozenset[str] = frozenset()  # The paths that an option such as `--config` passes to `programs`.
    operands: frozenset[str] = frozenset()  # Every argument of `programs`, as a path.

    def __or__(self, other: "EntryPoints") -> "EntryPoints":
        return EntryPoints(
            files=self.files | other.files,
            package_scripts=self.package_scripts | other.package_scripts,
            text=f"{self.text}\n{other.text}",
            programs=self.programs | other.programs,
            config_files=self.config_files | other.config_files,
            operands=self.operands & other.operands,
        )


def find_entry_points(
    commands: Iterable[str], read_file: FileReader, list_files: FileLister = dict, *, is_metric: bool = False
) -> EntryPoints:
    """Follow `commands` through wrappers, scripts, package scripts and task files, which `read_file` provides.

    A program whose output is compared with an expected value is the program under test, and is not followed. With
    `is_metric`, only the last line of a script is followed, because it prints the number: the programs that run
    before it, or that it times, are the ones being measured.
    """
    finder = _EntryPointFinder(read_file, list_files, is_metric)
    for command in commands:
        finder.follow_script(command, directory="")
    return EntryPoints(
        files=frozenset(finder.files),
        package_scripts=frozenset(finder.package_scripts),
        text="\n".join(source for source, _ in finder.visited_sources),
        programs=frozenset(finder.programs),
        config_files=frozenset(finder.config_files),
        operands=frozenset(finder.operands),
    )


@dataclass(frozen=True)
class _CallSite:
    """The context of one command."""

    directory: str
    source: str  # The script that contains the command.
    input_patterns: tuple[str, ...]  # Globs for the files whose names or contents the command receives as input.


class _EntryPointFinder:
    """Accumulates entry points. Each `directory` parameter is a working directory relative to the repository root."""

    def __init__(self, read_file: FileReader, list_files: FileLister, is_metric: bool) -> None:
        self._read_file = read_file
        self._list_files = list_files
        self._is_metric = is_metric
        self.files: set[str] = set()
        self.package_scripts: set[str] = set()
        self.programs: set[str] = set()
        self.config_files: set[str] = set()
        self.operands: set[str] = set()
        self.visited_sources: dict[tuple[str, str], None] = {}  # An ordered set of (source, directory).

    def follow_script(self, source: str, directory: str) -> None:
        if (source, directory) in self.visited_sources:
            return
        self.visited_sources[source, directory] = None
        if not self._is_metric:
            self._follow_commands(source, directory)
            return
        lines = [line for line in source.split("\n") if line.strip() and not line.lstrip().startswith("#")]
        for command in parse_shell("\n".join(lines[:-1])).commands:
            if command.words[:1] == ("cd",):
                directory = _change_directory(directory, command.words[-1])
        self._follow_commands("\n".join(lines[-1:]), directory)

    def _follow_commands(self, source: str, directory: str, *, is_captured: bool = False) -> None:
        """Follow each command in `source`. With `is_captured`, the caller tests the output of the last pipeline."""
        script = parse_shell(source)
        pipelines = script.pipelines
        for pipeline in pipelines:
            for command in pipeline:
                for substitution in command.substitutions:
                    is_tested = self._is_metric or output_usage.is_substitution_tested(command, script, source)
                    self._follow_commands(substitution, directory, is_captured=is_tested)
                words = list(dropwhile(_COMMAND_PREFIX.fullmatch, command.words))
                if words[:1] == ["cd"]:
                    directory = _change_directory(directory, words[-1])
                    continue
                is_output_captured = is_captured and pipeline is pipelines[-1]
                if words and not is_output_captured and not self._is_under_test(command, pipeline, script, directory):
                    site = _CallSite(directory, source, _list_input_patterns(command, pipeline))
                    self._follow_program(words[0], words[1:], site, is_executed="run" in command.words)
        for body in script.here_documents:  # The body may be the input of a shell.
            self._follow_commands(body, directory)

    def _is_under_test(
        self, command: SimpleCommand, pipeline: Sequence[SimpleCommand], script: ShellScript, directory: str
    ) -> bool:
        if self._is_metric:
            return output_usage.is_output_measured(command, pipeline)
        output_paths = [_join_path(directory, path) for path in output_usage.list_output_paths(command)]
        is_generator = any(self._read_file(path) is not None and not path.endswith(".log") for path in output_paths)
        return is_generator or output_usage.is_output_tested(command, pipeline, script)

    def _follow_program(
        self, program: str, arguments: Sequence[str], site: _CallSite, *, is_executed: bool = False
    ) -> None:
        """Follow one call. With `is_executed`, `program` may be a file in the working directory, as after `uv run`."""
        name = posixpath.basename(program)
        may_be_file = "/" in program or "$" in program or is_executed
        script_paths = self._follow_operand(program, site) if may_be_file else []
        if name in _PACKAGE_MANAGERS:
            self._follow_package_scripts(name, arguments, site.directory)
        if name in _TASK_FILES_BY_TOOL:
            self._follow_task_files(name, arguments, site.directory)
        elif find_interpreter(name):
            self._follow_interpreter(name, arguments, site)
        elif script_paths:
            self._follow_script_arguments(script_paths, arguments, site)
        elif _EXPANSION.fullmatch(program):
            for value in _list_variable_values(program, site.source) or [_guess_program(program)]:
                self._follow_program(value, arguments, replace(site, source=""))
        elif not TEXT_TOOLS.fullmatch(name):
            self._add_external_program(name, arguments, site.directory)
            if not CODE_TOOLS.fullmatch(name):
                self._follow_wrapped_command(arguments, site)

    def _follow_script_arguments(self, script_paths: Sequence[str], arguments: Sequence[str], site: _CallSite) -> None:
        """Follow `arguments` if one of `script_paths` can execute them, by forwarding its whole argument list."""
        if any(_ARGUMENT_FORWARDING.search(self._read_file(path) or "") for path in script_paths):
            self._follow_wrapped_command(arguments, site)

    def _add_external_program(self, name: str, arguments: Sequence[str], directory: str) -> None:
        words = [part for argument in arguments for part in argument.split("=", 1)]
        self.programs.add(name.lower())
        self.operands.update(_join_path(directory, word) for word in words)
        for option, value in pairwise(words):
            is_short_option = option == "-c" and CODE_TOOLS.fullmatch(name) and not value.endswith(_SOURCE_SUFFIXES)
            if is_short_option or _CONFIG_OPTION.fullmatch(option):
                self.config_files.add(_join_path(directory, value))

    def _follow_wrapped_command(self, arguments: Sequence[str], site: _CallSite) -> None:
        """Follow the first command in `arguments`, which belong to a program that may be a wrapper."""
        if self._is_metric:  # The program may be a profiler, and its command the one that is measured.
            return
        for index, argument in enumerate(arguments):
            path = _join_path(site.directory, argument)
            follows_run = index > 0 and arguments[index - 1] in ("run", "exec") and not argument.startswith("-")
            if self._read_file(path) is None:
                is_program = _is_known_program(posixpath.basename(argument))
            else:
                is_program = self._list_files().get(path, False)
            if " " in argument and not is_program:
                self.follow_script(argument, site.directory)
            elif follows_run or is_program:
                self._follow_program(argument, arguments[index + 1 :], site, is_executed=True)
                return

    def _follow_interpreter(self, name: str, arguments: Sequence[str], site: _CallSite) -> None:
        interpreter = find_interpreter(name)
        assert interpreter is not None
        call = parse_interpreter_call(interpreter, arguments)
        if call.inline_source and interpreter is SHELL:
            self.follow_script(call.inline_source, site.directory)
        elif call.module:
            if not self._follow_operand(call.module.replace(".", "/") + ".py", site):
                self._follow_program(call.module, call.arguments, site)
        elif call.reads_stdin:
            self._follow_patterns(site.input_patterns, site.directory)
        elif call.script:
            if script_paths := self._follow_operand(call.script, site):
                self._follow_script_arguments(script_paths, call.arguments, site)
            else:  # An installed tool, as in `php vendor/bin/phpunit`, or a subcommand, as in `deno test`.
                tool = name if name in ("deno", "bun") else posixpath.basename(call.script)
                self._add_external_program(tool, call.arguments, site.directory)

    def _follow_operand(self, operand: str, site: _CallSite) -> list[str]:
        """Follow the files that the executed word `operand` can name, and return their paths."""
        if operand == "{}":  # The placeholder of `find` and `xargs`.
            return self._follow_patterns(site.input_patterns, site.directory)
        patterns = _expand_operand(operand, site.source)
        # A computed directory, such as `$(dirname "$0")`, may be the root or any other.
        suffixes = [re.sub(r"^\*/(\.\./)*", "", pattern) for pattern in patterns if pattern.startswith("*/")]
        rooted_patterns = [*suffixes, *(f"*/{suffix}" for suffix in suffixes)]
        return self._follow_patterns(rooted_patterns, "") or self._follow_patterns(patterns, site.directory)

    def _follow_patterns(self, patterns: Iterable[str], directory: str) -> list[str]:
        """Follow the files that match the globs `patterns`, and return their paths."""
        paths = []
        for pattern in (_join_path(directory, pattern) for pattern in patterns):
            if "*" in pattern:
                paths += [path for path in self._list_files() if fnmatchcase(path, pattern)]
            elif self._read_file(pattern) is not None:
                paths.append(pattern)
        for path in paths:
            self._follow_file(path, directory)
        return paths

    def _follow_file(self, path: str, directory: str) -> None:
        source = self._read_file(path)
        if source is None:
            return
        self.files.add(path)
        has_shell_shebang = re.match(r"#!.*\b(ba|da|z)?sh\b", source)
        if path.endswith("sh") or has_shell_shebang or "." not in posixpath.basename(path):
            self.follow_script(source, directory)
        else:
            self.visited_sources[source, directory] = None

    def _follow_package_scripts(self, tool: str, arguments: Sequence[str], directory: str) -> None:
        directory = _join_path(directory, _get_option_value(arguments, "--prefix", "--cwd", "--dir", "-C"))
        manifest_paths = [_join_path(directory, "composer.json" if tool == "composer" else "package.json")]
        if tool in _WORKSPACE_RUNNERS or any(map(_WORKSPACE_OPTION.fullmatch, arguments)):
            manifest_paths += [path for path in self._list_files() if path.endswith("/package.json")]
        names = ["test" if argument == "t" else argument for argument in arguments]
        lifecycle_names = [f"{prefix}{name}" for name in names for prefix in ("pre", "", "post")]
        self.package_scripts.update(lifecycle_names)
        for path in manifest_paths:
            try:
                scripts = dict(json.loads(self._read_file(path) or "{}")["scripts"])
            except (ValueError, LookupError, TypeError):
                continue
            for script in filter(None, map(scripts.get, lifecycle_names)):
                source = "\n".join(map(str, script)) if isinstance(script, list) else str(script)
                self.follow_script(source, posixpath.dirname(path))

    def _follow_task_files(self, tool: str, arguments: Sequence[str], directory: str) -> None:
        directory = _join_path(directory, _get_option_value(arguments, "-C"))
        for name in filter(None, (_get_option_value(arguments, "-f"), *_TASK_FILES_BY_TOOL[tool])):
            path = _join_path(directory, name)
            source = self._read_file(path)
            if source is None:
                continue
            self.files.add(path)
            if tool in ("make", "just"):
                makefile = self._append_includes(source, directory)
                self.follow_script(_extract_recipes(makefile, arguments), directory)
            else:
                self.visited_sources[source, directory] = None

    def _append_includes(self, makefile: str, directory: str) -> str:
        sources_by_path = {}
        for name in " ".join(re.findall(r"^-?include (.*)", makefile, re.M)).split():
            path = _join_path(directory, name)
            if source := self._read_file(path):
                sources_by_path[path] = source
        self.files.update(sources_by_path)
        return "\n".join([makefile, *sources_by_path.values()])


def _list_input_patterns(command: SimpleCommand, pipeline: Sequence[SimpleCommand]) -> tuple[str, ...]:
    """Return globs for the files that `command` receives from a redirection, from `find`, or through `pipeline`."""
    patterns = [redirect.target for redirect in command.redirects if redirect.operator == "<"]
    for producer in pipeline[: pipeline.index(command) + 1]:
        program, *arguments = producer.words or ("",)
        if program == "find" and arguments:
            name_pattern = _get_option_value(arguments, "-name") or "*"
            patterns += [f"{arguments[0]}/{name_pattern}", f"{arguments[0]}/*/{name_pattern}"]
        elif producer is not command and TEXT_TOOLS.fullmatch(program):
            patterns += arguments
    return tuple(patterns)


def _is_known_program(name: str) -> bool:
    """Return whether the argument `name` is a program. A few names are more often directories or subcommands."""
    if name in (".", "source", "test"):
        return False
    is_launcher = name in _PACKAGE_MANAGERS or name in _TASK_FILES_BY_TOOL or find_interpreter(name)
    return bool(is_launcher or CODE_TOOLS.fullmatch(name) or TEXT_TOOLS.fullmatch(name))


def _guess_program(reference: str) -> str:
    """Return the program that the unset variable `reference` is named after, as `$CC` is, or else a shell."""
    name = reference.strip("${}").lower()
    return name if _is_known_program(name) and not _EXPANSION.search(name) else "sh"


def _expand_operand(operand: str, source: str) -> list[str]:
    """Return globs for the values of `operand` in `source`, except those that say nothing about the file."""
    literals = _EXPANSION.split(operand)
    values = [_list_variable_values(reference, source) or [reference] for reference in _EXPANSION.findall(operand)]
    patterns = []
    for choice in islice(product(*values), _MAX_EXPANSIONS):
        word = "".join(literal + value for literal, value in zip(literals, (*choice, ""), strict=True))
        pattern = _EXPANSION.sub("*", word)
        if pattern == word or re.search(r"\w", posixpath.splitext(pattern)[0]):
            patterns.append(pattern)
    return patterns


def _list_variable_values(reference: str, source: str) -> list[str]:
    """Return the words that an assignment, a `for` loop or a default in `source` gives to the variable `reference`."""
    match = re.fullmatch(r"\$\{?(\w+)(?::?[-=](.*))?\}?", reference.removesuffix("}"))
    if not match:
        return []
    assigned = re.findall(rf"\b{match[1]}=(\S+)|\bfor {match[1]} in ([^;\n]+)", source)
    words = " ".join([match[2] or "", *(value or values for value, values in assigned)]).split()
    if any("$(" in word or "`" in word for word in words):  # The value is the output of a command.
        return []
    return [re.sub(r"[\"';]", "", word) for word in words]


def _change_directory(directory: str, target: str) -> str:
    """Return the working directory after `cd target`. A computed `target` is assumed to be `directory` itself."""
    return directory if _EXPANSION.search(target) else _join_path(directory, target)


def _extract_recipes(makefile: str, arguments: Sequence[str]) -> str:
    """Return the recipes of the targets in `arguments` (default: the first target) and of their prerequisites.

    References to simple variables are expanded.
    """
    variables = {"MAKE": "make", **dict(re.findall(r"^(\w+)\s*[:?]?=\s*(.*)", makefile, re.M))}
    prerequisites: dict[str, list[str]] = {}
    recipes: dict[str, str] = {}
    for names, prerequisite_names, recipe in _MAKE_RULE.findall(makefile):
        for name in names.split():
            prerequisites[name] = prerequisite_names.split()
            recipes[name] = recipe
    default_targets = [name for name in recipes if not name.startswith(".")][:1]
    targets = [word for word in arguments if word in recipes] or default_targets
    for target in targets:  # The list grows while it is iterated, which makes this a breadth-first search.
        targets += [name for name in prerequisites[target] if name in recipes and name not in targets]
    source = re.sub(r"(?m)^\s*[@+-]*", "", "\n".join(recipes[target] for target in targets))
    return re.sub(r"\$[({](\w+)[)}]", lambda match: variables.get(match[1], ""), source)


def _get_option_value(arguments: Sequence[str], *options: str) -> str:
    return next((value for option, value in pairwise(arguments) if option in options), "")


def _join_path(directory: str, path: str) -> str:
    return posixpath.normpath(posixpath.join(directory, path))
