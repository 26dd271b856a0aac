"""Tests that the manual agrees with the code."""

import re
import subprocess
from dataclasses import fields

import pytest

import orchestrator
from tests.support.references import DOCS, render_pages

PAGES = [DOCS.parent / "README.md", DOCS.parent / "CHANGELOG.md", *sorted(DOCS.glob("*.md"))]


def extract_code_blocks(markdown, language):
    """Return the concatenated content of the fenced blocks of `language` in `markdown`."""
    return "".join(re.findall(rf"^```{language}\n(.*?)^```", markdown, re.S | re.M))


def list_heading_anchors(page):
    """Return the anchors that GitHub generates for the headings of `page`."""
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_generated_pages_are_up_to_date():
    stale_pages = [page for page, text in render_pages().items() if (DOCS / page).read_text() != text]

    assert stale_pages == [], "run `make docs`"


@pytest.mark.long
def test_tutorial_commands_print_documented_output(tmp_path):
    # The recipes need their own projects, so test_recipes.py runs them.
    tutorial, _recipes = (DOCS / "tutorial.md").read_text().split("\n## Recipes\n")
    script = extract_code_blocks(tutorial, "sh")
    expected_lines = extract_code_blocks(tutorial, "text").splitlines()

    result = subprocess.run(["sh", "-ec", script], cwd=tmp_path, capture_output=True, text=True)

    assert result.returncode == 0, result.stderr
    missing_lines = [line for line in expected_lines if line not in result.stdout]
    assert missing_lines == [], result.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    text_without_code = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.S)

    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text_without_code):
        target_path = page.parent / target if target else page
        assert target_path.exists(), target
        if anchor:
            assert anchor in list_heading_anchors(target_path)


def test_exported_names_are_documented():
    manual = "".join((DOCS / page).read_text() for page in ("python-api.md", "agents.md"))

    undocumented_names = [name for name in orchestrator.__all__ if not re.search(rf"`{name}\b", manual)]

    assert undocumented_names == []


@pytest.mark.parametrize("class_name", ["Loop", "Turn", "Attempt", "Result", "PlanRequest", "PlanResult", "PlanReport"])
def test_public_dataclass_fields_are_documented(class_name):
    manual = (DOCS / "python-api.md").read_text()
    field_names = [field.name for field in fields(getattr(orchestrator, class_name))]

    undocumented_fields = [name for name in field_names if f"`{name}" not in manual]

    assert undocumented_fields == []
