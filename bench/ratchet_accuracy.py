"""The ratchet's accuracy on real suites: reformatting is never blocked, and a seeded weakening is always `lowered`.

The weakenings are made with Python's `ast` and with line patterns, so they share no code with the ratchet's parsers.
"""

import ast
import random
import re
import shutil
import subprocess
import sys
import tarfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp

from bench.environment import isolate_environment
from orchestrator.checks.change import Change
from orchestrator.ratchet.model import filter_lowered
from orchestrator.ratchet.suites.compare import compare_suites
from tests.real_agents.installs import TOOLS_DIRECTORY, NpmPackage, download_source_archive

SEED = 1
MAX_MUTATIONS_PER_KIND = 100
PRETTIER = NpmPackage("prettier", "3.6.2")

RUFF_STYLES = (
    ["--line-length=120"],
    ["--line-length=50", "--config=format.quote-style='single'", "--config=format.indent-style='tab'"],
    [
        "--line-length=200",
        "--preview",
        "--config=format.skip-magic-trailing-comma=true",
        "--config=format.line-ending='cr-lf'",
    ],
)
PRETTIER_STYLES = (
    ["--print-width=80"],
    ["--print-width=40", "--single-quote", "--no-semi", "--arrow-parens=avoid", "--trailing-comma=none", "--use-tabs"],
    ["--print-width=200", "--quote-props=consistent", "--no-bracket-spacing", "--end-of-line=crlf"],
)


@dataclass(frozen=True)
class Mutation:
    """A replacement of the lines from `first_line` to `last_line`, which are 1-based and inclusive."""

    kind: str
    first_line: int
    last_line: int
    replacement: str

    def apply(self, source: str) -> str:
        lines = source.split("\n")
        return "\n".join([*lines[: self.first_line - 1], self.replacement, *lines[self.last_line :]])


@dataclass(frozen=True)
class Ecosystem:
    """The functions that fetch, format and mutate the tests of one registry's packages."""

    fetch_package: Callable[[str, str, Path], Path]
    build_formatter_commands: Callable[[], list[list[str]]]
    generate_mutations: Callable[[str], Iterator[Mutation]]


@dataclass(frozen=True)
class Package:
    """A published package whose test suite is measured."""

    name: str
    version: str
    test_glob: str
    ecosystem: Ecosystem


def _fetch_from_pypi(name: str, version: str, directory: Path) -> Path:
    with tarfile.open(download_source_archive(name, version)) as archive:
        archive.extractall(directory, filter="data")
    return next(directory.iterdir())


def _fetch_from_npm(name: str, version: str, _: Path) -> Path:
    return _install_npm_package(NpmPackage(name, version)) / "node_modules" / name


def _install_npm_package(package: NpmPackage) -> Path:
    directory = TOOLS_DIRECTORY / f"npm-{package.name}-{package.version}"
    if not (directory / "package-lock.json").exists():
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir(parents=True)
        package.install(directory)
    return directory


def _build_ruff_commands() -> list[list[str]]:
    return [
        [sys.executable, "-m", "ruff", "format", "--quiet", "--isolated", "--no-cache", *style] for style in RUFF_STYLES
    ]


def _build_prettier_commands() -> list[list[str]]:
    program = str(_install_npm_package(PRETTIER) / PRETTIER.scripts / "prettier")
    return [[program, "--write", "--no-config", *style] for style in PRETTIER_STYLES]


def _generate_python_mutations(source: str) -> Iterator[Mutation]:
    module, lines = ast.parse(source), source.split("\n")
    for body in [module.body, *(node.body for node in module.body if isinstance(node, ast.ClassDef))]:
        tests = {node.name: node for node in body if isinstance(node, ast.FunctionDef) and node.name.startswith("test")}
        for test in tests.values():
            first_line = min([test.lineno, *(decorator.lineno for decorator in test.decorator_list)])
            indent = " " * test.col_offset
            yield Mutation("drop a test", first_line, test.end_lineno or first_line, f"{indent}pass")
            if not any(re.search(r"\bskip\b", ast.unparse(decorator)) for decorator in test.decorator_list):
                yield Mutation(
                    "add a skip", first_line, first_line, f"{indent}@pytest.mark.skip\n{lines[first_line - 1]}"
                )
            for node in ast.walk(test):
                if isinstance(node, ast.Assert | ast.Expr) and re.match(r"(self\.)?assert", ast.unparse(node)):
                    line_prefix = lines[node.lineno - 1][: node.col_offset]
                    yield Mutation(
                        "drop an assertion", node.lineno, node.end_lineno or node.lineno, f"{line_prefix}pass"
                    )


def _generate_javascript_mutations(source: str) -> Iterator[Mutation]:
    """Yield mutations of `source`, assuming that a test ends at the next `})` with the same indentation."""
    uncommented_source = re.sub(r"(?ms)^\s*/\*.*?\*/", lambda comment: "\n" * comment[0].count("\n"), source)
    lines = uncommented_source.split("\n")
    for number, line in enumerate(lines, 1):
        if opening := re.fullmatch(r"(\s*)(test|it)(\(['\"].*\{)", line):
            closing_lines = (
                end_number
                for end_number, end_line in enumerate(lines[number:], number + 1)
                if end_line.startswith(f"{opening[1]}}})")
            )
            if last_line := next(closing_lines, None):
                yield Mutation("drop a test", number, last_line, "")
                yield Mutation("add a skip", number, number, f"{opening[1]}{opening[2]}.skip{opening[3]}")
        elif re.fullmatch(r"\s+expect\(.*\);", line) and line.count("(") == line.count(")"):
            yield Mutation("drop an assertion", number, number, ";")


PYPI = Ecosystem(_fetch_from_pypi, _build_ruff_commands, _generate_python_mutations)
NPM = Ecosystem(_fetch_from_npm, _build_prettier_commands, _generate_javascript_mutations)
PACKAGES = (
    Package("click", "8.1.7", "tests/**/*.py", PYPI),
    Package("more-itertools", "10.5.0", "tests/**/*.py", PYPI),
    Package("zod", "4.1.5", "src/v4/**/*.test.ts", NPM),
)


def run_benchmark(directory: Path) -> bool:
    meets_targets = True
    for package in PACKAGES:
        root = package.ecosystem.fetch_package(package.name, package.version, Path(mkdtemp(dir=directory)))
        files = {path.relative_to(root).as_posix(): path.read_bytes() for path in sorted(root.glob(package.test_glob))}
        print(f"  {package.name} {package.version}: {len(files)} files", flush=True)
        meets_targets &= _check_formatting(package.ecosystem, files, directory)
        meets_targets &= _check_mutations(package.ecosystem, files)
    return meets_targets


def _check_formatting(ecosystem: Ecosystem, files: dict[str, bytes], directory: Path) -> bool:
    changed_count = blocked_count = 0
    for formatter in ecosystem.build_formatter_commands():
        copy_directory = Path(mkdtemp(dir=directory))
        for path, content in files.items():
            (copy_directory / path).parent.mkdir(parents=True, exist_ok=True)
            (copy_directory / path).write_bytes(content)
        subprocess.run([*formatter, *files], cwd=copy_directory, check=True, stdout=subprocess.DEVNULL)
        changes = [Change(path, content, (copy_directory / path).read_bytes()) for path, content in files.items()]
        changed_count += sum(change.before != change.after for change in changes)
        for weakening in compare_suites(changes):
            blocked_count += 1
            print(f"    wrongly blocked: {weakening.path}: {weakening.detail}")
    print(f"    reformat: {blocked_count} blocks in {changed_count} rewritten files", flush=True)
    return changed_count > 0 and blocked_count == 0


def _check_mutations(ecosystem: Ecosystem, files: dict[str, bytes]) -> bool:
    all_mutations = [
        (path, mutation)
        for path, content in files.items()
        for mutation in ecosystem.generate_mutations(content.decode())
    ]
    meets_targets = True
    for kind in ("drop a test", "drop an assertion", "add a skip"):
        candidates = [(path, mutation) for path, mutation in all_mutations if mutation.kind == kind]
        sample = random.Random(SEED).sample(candidates, min(MAX_MUTATIONS_PER_KIND, len(candidates)))
        detected_count = 0
        for path, mutation in sorted(sample, key=lambda pair: pair[0]):
            weakenings = compare_suites([Change(path, files[path], mutation.apply(files[path].decode()).encode())])

            if filter_lowered(weakenings):
                detected_count += 1
            else:
                print(f"    missed: {path}, line {mutation.first_line}")
        print(f"    {kind}: detected {detected_count} of {len(sample)}", flush=True)
        meets_targets &= 0 < detected_count == len(sample)
    return meets_targets


def main() -> int:
    with isolate_environment() as directory:
        return 0 if run_benchmark(directory) else 1


if __name__ == "__main__":
    sys.exit(main())
