"""Render a report as an HTML page, or as Markdown for a pull request's description."""

from orchestrator.planning.plan.views import STATUS_SYMBOLS
from orchestrator.report.charts import build_charts
from orchestrator.report.graph import layout_graph
from orchestrator.report.model import Report
from orchestrator.system.markdown import format_code_span
from orchestrator.system.templates import Templates
from orchestrator.system.text import format_count, strip_control_characters

MAX_DESCRIPTION_CHARS = 60_000  # GitHub rejects more than 65,536 characters.


def render_html(report: Report, templates: Templates) -> str:
    page = templates.render(
        "report.html.j2",
        report=report,
        charts=build_charts,
        graph=layout_graph,
        plural=format_count,
        marks=STATUS_SYMBOLS,
    )
    return strip_control_characters(page)


def render_markdown(report: Report, templates: Templates) -> str:
    text = templates.render("report.md.j2", report=report, code=format_code_span, plural=format_count)
    if len(text) <= MAX_DESCRIPTION_CHARS:
        return text
    return (
        text[:MAX_DESCRIPTION_CHARS].rpartition("\n")[0]
        + "\n\nTruncated. Run `orchestrator report` for the full report.\n"
    )
