"""Compute the geometry of a loop's bar charts. Templates draw them, so the attribute names are public."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from orchestrator.report.model import LoopView, RecordView
from orchestrator.state.metric import Measurement, Score, format_number, update_score
from orchestrator.system.units import format_cost, format_duration

CHART_WIDTH = 360
MIN_BAR_HEIGHT = 3
MAX_BAR_HEIGHT = 76
MAX_BAR_WIDTH = 44
MAX_BARS = 60
MAX_LABELS = 7


@dataclass(frozen=True)
class Bar:
    centre: float
    width: float
    height: float
    name: str
    value: str
    tone: str  # The suffix of its CSS class.
    labelled: bool


@dataclass(frozen=True)
class Chart:
    title: str
    bars: tuple[Bar, ...]


@dataclass(frozen=True)
class _Series:
    """The quantity that one chart shows for each record."""

    name: str
    get_value: Callable[[RecordView], float | None]
    format_value: Callable[[float], str]
    get_css_class: Callable[[RecordView], str] = lambda _: "spend"


def build_charts(loop: LoopView) -> list[Chart]:
    """Return a progress chart and a usage chart for `loop`, or none before its first iteration."""
    iterations = [record for record in loop.entries if record.kind == "Iteration"]
    if not iterations:
        return []
    baseline = [record for record in loop.entries[:1] if record.finding_count is not None]
    return [
        _build_chart(_select_progress_series(loop), baseline + iterations),
        _build_chart(_select_usage_series(iterations), iterations),
    ]


def _select_progress_series(loop: LoopView) -> _Series:
    if score := _compute_score(loop):
        return _Series(f"The metric, {score},", _get_metric_value, format_number, _get_metric_css_class)
    return _Series("Findings", lambda record: record.finding_count, _format_count, _get_findings_css_class)


def _select_usage_series(iterations: Sequence[RecordView]) -> _Series:
    """Select cost if any call reported it, otherwise tokens, otherwise time."""
    if any(record.spend.cost_usd is not None for record in iterations):
        return _Series("Cost", lambda record: record.spend.cost_usd, format_cost)
    if any(record.spend.tokens is not None for record in iterations):
        return _Series("Tokens", lambda record: record.spend.tokens, _format_count)
    return _Series("Time", lambda record: record.spend.seconds, format_duration)


def _build_chart(series: _Series, records: Sequence[RecordView]) -> Chart:
    visible_records = records[-MAX_BARS:]
    max_value = max(abs(series.get_value(record) or 0) for record in visible_records) or 1
    column_width = CHART_WIDTH / len(visible_records)
    label_interval = math.ceil(len(visible_records) / MAX_LABELS)
    bars = []
    for index, record in enumerate(visible_records):
        value = series.get_value(record)
        if value is None:
            label, css_class = "?", "unknown"
        else:
            label, css_class = series.format_value(value), series.get_css_class(record)
        if record.estimated and css_class == "spend":
            label = f"~{label}"
        bar = Bar(
            centre=round(column_width * (index + 0.5), 1),
            width=round(min(MAX_BAR_WIDTH, column_width * 0.7), 1),
            height=round(max(MIN_BAR_HEIGHT, MAX_BAR_HEIGHT * abs(value or 0) / max_value), 1),
            name=str(record.iteration) if record.kind == "Iteration" else "start",
            value=label,
            tone=css_class,
            labelled=(len(visible_records) - 1 - index) % label_interval == 0,
        )
        bars.append(bar)
    title = f"{series.name} by iteration"
    if len(records) > MAX_BARS:
        title += f", the last {MAX_BARS}"
    return Chart(title, tuple(bars))


def _compute_score(loop: LoopView) -> Score | None:
    score = None
    for record in loop.entries:
        if view := record.measurement:
            score = update_score(score, Measurement(view.value, view.noise, view.kept, view.unit))
    return score


def _get_metric_value(record: RecordView) -> float | None:
    return record.measurement.value if record.measurement else None


def _get_metric_css_class(record: RecordView) -> str:
    return "passed" if record.measurement and record.measurement.kept else "undone"


def _get_findings_css_class(record: RecordView) -> str:
    if record.rejected or record.tampered:
        return "undone"
    return "findings" if record.finding_count else "passed"


def _format_count(count: float) -> str:
    return f"{count:,.0f}"
