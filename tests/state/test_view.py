"""Templates receive views, whose attribute names are those of every release."""

from dataclasses import is_dataclass
from pathlib import Path

import jinja2
import pytest

from orchestrator.state import runlog
from orchestrator.state.view import StateView, View

STATE = runlog.parse_state_file(
    "x.md", Path(__file__).with_name("frozen_records.txt").read_text(encoding="utf-8")
).state


def iter_leaf_values(value):
    if isinstance(value, View | StateView):
        value = {name: getattr(value, name) for name in dir(value) if not name.startswith("_")}
    if isinstance(value, dict):
        value = tuple(value.values())
    if isinstance(value, tuple):
        for item in value:
            yield from iter_leaf_values(item)
    else:
        yield value


def test_view_exposes_no_internal_dataclass():
    assert [value for value in iter_leaf_values(StateView(STATE)) if is_dataclass(value)] == []


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("state.definition.kind", "run"),
        ("state.definition.extra", "{}"),
        ("state.armed.seen.count", "5"),
        ("state.armed.observation.count", "5"),
        ("state.dearest.cost_usd", "1234.567"),
        ("state.costliest.cost_usd", "1234.567"),
        ("state.records[9].call.said", "note"),
        ("state.records[9].saved[0]", "r1"),
        ("state.records[9].backup_refs[0]", "r1"),
        ("state.score", "from 0.3333333333 to 0.3333333333"),
    ],
)
def test_view_has_the_released_attribute_names(expression, expected):
    template = jinja2.Template("{{ " + expression + " }}", undefined=jinja2.StrictUndefined)

    assert template.render(state=StateView(STATE)) == expected
