"""The `report` command."""

import json
from dataclasses import asdict
from pathlib import Path

import click

from orchestrator.cli.output import json_option, print_line
from orchestrator.report import render
from orchestrator.report.builder import build_report
from orchestrator.report.scope import find_default_base
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.git.repo import Repo
from orchestrator.system.templates import Templates


@click.command("report")
@click.option(
    "--output",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    help="The output file, or - for stdout. The HTML page defaults to a file in the git directory.",
)
@click.option("--markdown", is_flag=True, help="Print a pull request description instead.")
@click.option("--base", metavar="REV", help="Cover only REV..HEAD. Default with --markdown: the main branch.")
@json_option
def command(output: Path | None, markdown: bool, base: str | None, as_json: bool) -> None:
    """Write an HTML page of action items and each loop's results, using only git history."""
    if markdown and as_json:
        raise click.UsageError("--markdown and --json cannot be used together.")
    with Repo.discover() as repo:
        if markdown and not base:
            base = find_default_base(repo)
        report = build_report(repo, base or None)
    if as_json:
        text = json.dumps(asdict(report), indent=2) + "\n"
    elif markdown:
        text = render.render_markdown(report, Templates(repo.root))
    else:
        text = render.render_html(report, Templates(repo.root))
        output = output or repo.private_directory / "report.html"
    if output is None or output == Path("-"):
        print_line(text.removesuffix("\n"))
        return
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_text(text, encoding="utf-8")
    except OSError as error:
        raise OrchestratorError(f"cannot write {output}: {error.strerror}.", "use a different `--output`.") from error
    print_line(str(output))
