from dataclasses import is_dataclass
from typing import get_args, get_type_hints

from orchestrator.report import model


def iter_nested_dataclasses(annotation):
    if is_dataclass(annotation):
        yield annotation
        children = get_type_hints(annotation).values()
    else:
        children = get_args(annotation)
    for child in children:
        yield from iter_nested_dataclasses(child)


def test_report_contains_no_internal_types():
    """The fields of a nested internal type would become JSON keys, so renaming one would break scripts."""
    assert {view.__module__ for view in iter_nested_dataclasses(model.Report)} == {model.__name__}
