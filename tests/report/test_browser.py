"""The HTML report in Chromium. Screenshots are saved in each test's temporary directory."""

import shlex
import shutil
from pathlib import Path

import pytest

from orchestrator.report.graph import NODE_WIDTH
from tests.report.scenarios import create_escalated_project, create_proven_project
from tests.report.test_report import MARKUP
from tests.support.project import Project
from tests.support.suite import SUITE, WEAKEN_TEST

pytestmark = pytest.mark.browser

VIEWPORTS = {"desktop": {"width": 1100, "height": 1240}, "phone": {"width": 360, "height": 1500}}
OPEN_ALL = "document.querySelectorAll('details').forEach(part => part.open = true)"


@pytest.fixture
def browser():
    from playwright.sync_api import sync_playwright

    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


def write_report_page(project):
    """Write the report of `project`, and return its URL."""
    return f"file://{project.run_cli('report').stdout.strip()}"


def test_page_fits_viewports_and_loads_no_resources(browser, tmp_path):
    url = write_report_page(create_escalated_project(tmp_path))
    requests = set()
    backgrounds = set()
    for size, scheme in (("desktop", "light"), ("desktop", "dark"), ("phone", "light")):
        page = browser.new_page(viewport=VIEWPORTS[size], color_scheme=scheme)
        page.on("request", lambda request: requests.add(request.url))
        page.goto(url)
        page.screenshot(path=tmp_path / f"{size}-{scheme}.png")
        page.evaluate(OPEN_ALL)
        page.screenshot(path=tmp_path / f"{size}-{scheme}-open.png", full_page=True)
        assert page.evaluate("document.documentElement.scrollWidth") <= VIEWPORTS[size]["width"]
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))

    assert requests == {url}
    assert len(backgrounds) == 2


def test_keyboard_opens_diff_without_javascript(browser, tmp_path):
    page = browser.new_page(java_script_enabled=False, viewport={"width": 1100, "height": 830})
    page.goto(write_report_page(create_escalated_project(tmp_path, with_plan=False)))

    for _ in range(20):
        page.keyboard.press("Tab")
        if page.locator("summary:focus", has_text="dates.py").count():
            break
    page.keyboard.press("Enter")

    assert page.get_by_text("+FORMATS.append(RULE_1)").is_visible()


def test_result_cards_show_proof_status_and_net_diff(browser, project):
    for name, flags in (("proven", ()), ("unproven", ("--no-proof", "--allow-edit", "tests/")), ("changed", ())):
        project.run(f"echo 1 > {name}", f"Add {name}", "--worktree", *flags, check=f"test -s {name}")
    (root,) = (line.split()[0] for line in project.git("worktree", "list").split("\n") if "add-changed" in line)
    Project(Path(root), project.external_directory).commit({"changed": "", "by-hand": "mine\n"})
    page = browser.new_page()
    page.goto(write_report_page(project))

    cards = {name: page.locator(f".result.{name}") for name in ("proven", "unproven", "changed")}
    assert len({card.evaluate("card => getComputedStyle(card).borderLeftColor") for card in cards.values()}) == 3
    assert "`test -s proven` exited 1" in cards["proven"].inner_text()
    for expected in ("--no-proof", "--allow-edit", "outside the sandbox"):
        assert expected in cards["unproven"].inner_text()
    assert "it may be broken" in cards["changed"].inner_text()
    assert cards["changed"].locator(".net summary code").all_inner_texts() == ["by-hand", "changed"]


def test_readme_screenshot_shows_proven_result(browser, tmp_path):
    page = browser.new_page(viewport={"width": 1100, "height": 830})
    page.goto(write_report_page(create_proven_project(tmp_path)))
    page.locator(".net summary", has_text="dates.py").first.click()
    page.screenshot(path=tmp_path / "report.png")

    assert "test_1900" in page.locator(".result.proven").inner_text()


def test_phone_layout_keeps_commands_focusable_and_graph_legible(browser, tmp_path):
    page = browser.new_page(viewport=VIEWPORTS["phone"])
    page.goto(write_report_page(create_escalated_project(tmp_path)))

    page.keyboard.press("Tab")
    page.keyboard.press("Tab")

    assert page.locator("code:focus").inner_text().startswith("orchestrator extend")
    assert page.locator(".node rect").first.bounding_box()["width"] >= NODE_WIDTH


def test_plan_status_updates_after_extend_and_close(browser, tmp_path):
    project = create_escalated_project(tmp_path)
    page = browser.new_page()

    def read_status_labels():
        page.goto(write_report_page(project))
        rows = page.locator(".loop > summary", has_text="limits")
        return " ".join([*rows.locator(".pill").all_inner_texts(), *page.locator(".node").all_text_contents()])

    assert "escalated" in read_status_labels()
    project.run_cli("extend", "limits.redis", "--reason", "It is set now")
    assert "escalated" not in read_status_labels()
    project.run_cli("plan", "run")
    project.run_cli("close", "plan-limits")
    assert "escalated" not in read_status_labels()


def test_pipeline_page_shows_documents_rejections_and_costs(browser, project):
    demo_project = Project(
        Path(project.run_subprocess("demo", "--pipeline").stdout.split()[-1]), project.external_directory
    )
    report = demo_project.run_cli("report", "--json").json
    page = browser.new_page()
    page.goto(write_report_page(demo_project))

    assert sum(part["cost_usd"] for part in report["cost_parts"]) == pytest.approx(report["spend"]["cost_usd"])
    assert "estimated" in page.locator(".parts").inner_text()
    rows = " ".join(page.locator(".loop > summary").all_inner_texts())
    assert "p1: requirements" in rows
    assert "1 rejection" in rows
    assert page.get_by_text("The brief", exact=True).count() == 1
    assert page.locator("summary", has_text="Defect report 001-no-name.md").count() == 1


def test_backup_command_shows_change_that_agent_committed(browser, project):
    project.commit(SUITE)
    project.run(f"{WEAKEN_TEST}; git commit -qam mine", "--cap", "1")
    page = browser.new_page()
    page.goto(write_report_page(project))

    assert "+    assert add(1, 2) != 0" in project.git(*shlex.split(page.locator(".saved code").inner_text())[1:])


def test_page_shows_agent_error_and_each_compiler_error(browser, project):
    project.commit({"bugs": "".join(f"main.c:{line}:1: error: no {name}\n" for line, name in enumerate("abc", 1))})
    project.run("echo 'out of memory' >&2; exit 1")
    page = browser.new_page()
    page.goto(write_report_page(project))
    page.evaluate(OPEN_ALL)

    assert "agent-error" in page.locator(".need").inner_text()
    assert "out of memory" in page.locator(".need").inner_text()
    armed = page.locator(".records > li").first
    assert armed.locator(".finding").count() == 3
    assert any(project.root.glob(armed.locator("code").inner_text().removeprefix("less ")))


def test_markup_in_check_output_is_escaped(browser, project):
    project.commit({"bugs": MARKUP + "x" * 150})
    project.run("true", "--cap", "1")
    page = browser.new_page(viewport=VIEWPORTS["phone"])
    page.goto(write_report_page(project))

    assert MARKUP in page.locator(".need").inner_text()
    assert page.locator("script, img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= VIEWPORTS["phone"]["width"]


def test_graph_node_links_to_task_loop(browser, tmp_path):
    page = browser.new_page(java_script_enabled=False)
    page.goto(write_report_page(create_escalated_project(tmp_path)))
    card = page.locator(".loop", has=page.get_by_role("heading", name="limits.bucket"))
    assert not card.locator(".facts").is_visible()

    page.locator(".node", has_text="Write a token bucket").click()

    assert card.locator(".facts").is_visible()


def test_long_loop_collapses_earlier_records(browser, project):
    project.run("true", "--cap", "30", "--no-progress", "31")
    page = browser.new_page()
    page.goto(write_report_page(project))

    assert page.get_by_text("Iteration 30", exact=True).is_visible()
    assert not page.get_by_text("Iteration 3", exact=True).is_visible()
    page.get_by_text("16 earlier records").click()
    assert page.get_by_text("Iteration 3", exact=True).is_visible()
