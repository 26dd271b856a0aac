"""Rendering of Jinja templates. A project's template overrides the built-in one of the same name."""

from collections.abc import Iterator
from pathlib import Path

import jinja2

from orchestrator.system.errors import OrchestratorError
from orchestrator.system.resources import get_data_directory
from orchestrator.system.text import to_single_line
from orchestrator.system.units import format_cost, format_duration

_OVERRIDES_DIRECTORY = "planifest-overrides/templates"


class Templates:
    """The templates of the project at `root`. Pass them plain values or views from `state/view.py`."""

    def __init__(self, root: Path) -> None:
        self._overrides_directory = root / _OVERRIDES_DIRECTORY
        self._environment = jinja2.Environment(
            loader=jinja2.FileSystemLoader(
                [self._overrides_directory, get_data_directory("templates")], encoding="utf-8-sig"
            ),
            undefined=jinja2.StrictUndefined,
            autoescape=jinja2.select_autoescape(["html.j2"]),
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
            auto_reload=False,  # An agent's edit to a template must not affect a running loop.
        )
        self._environment.filters.update(cost=format_cost, duration=format_duration, one_line=to_single_line)

    def is_overridden(self, name: str) -> bool:
        return (self._overrides_directory / name).exists()

    def find_broken_overrides(self) -> Iterator[OrchestratorError]:
        """Yield an error for each project template that does not compile."""
        for file in sorted(self._overrides_directory.glob("*.j2")):
            try:
                self._environment.get_template(file.name)
            except (jinja2.TemplateError, UnicodeDecodeError) as error:
                yield _build_template_error(file.name, error)

    def render(self, name: str, /, **values: object) -> str:
        try:
            return self._environment.get_template(name).render(values)
        except (jinja2.TemplateError, UnicodeDecodeError) as error:
            raise _build_template_error(name, error) from error


def _build_template_error(name: str, error: Exception) -> OrchestratorError:
    location = f", line {error.lineno}" if isinstance(error, jinja2.TemplateSyntaxError) else ""
    return OrchestratorError(
        f"the template {name}{location} cannot be used: {error}.",
        f"fix or delete your copy in {_OVERRIDES_DIRECTORY}/.",
    )
