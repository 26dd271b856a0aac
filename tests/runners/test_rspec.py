"""Per-test results from RSpec."""

import json

import pytest

from tests.support.checks import get_outcomes, list_summaries, run_check

pytestmark = pytest.mark.runners

SPEC = """RSpec.describe "cart" do
  it("adds") {}
  it("totals") { expect(1).to eq 2 }
  xit("later") {}
  context "empty" do
    it { raise "invalid byte \\xff" }
  end
end
"""
EXPECTED = {
    "spec/a_spec.rb::cart > adds": "passed",
    "spec/a_spec.rb::cart > totals": "failed",
    "spec/a_spec.rb::cart > later": "skipped",
    "spec/a_spec.rb::cart > empty > example[1]": "failed",
}


def test_rspec_reports_each_example(project):
    project.commit({"spec/a_spec.rb": SPEC})

    observation = run_check(project, "rspec")

    assert get_outcomes(observation) == EXPECTED
    assert list_summaries(observation)[0].startswith("spec/a_spec.rb::cart > totals: expected: 2 got: 1")
    assert project.git("status", "--porcelain", "--ignored") == ""


def test_rspec_project_formatter_is_preserved(project):
    spec = SPEC.replace("\\xff", "")
    project.write({"spec/a_spec.rb": spec, ".rspec": "--format json --out report.json"})

    assert get_outcomes(run_check(project, "rspec")) == EXPECTED
    assert json.loads(project.read("report.json"))["summary"]["example_count"] == 4


def test_rspec_load_failure_creates_file_placeholder(project):
    project.write({"spec/a_spec.rb": f'require "missing_library"\n{SPEC}'})

    observation = run_check(project, "rspec")

    assert observation.tests == ("spec/a_spec.rb::*",)
    assert "missing_library" in list_summaries(observation)[0]


def test_rspec_dry_run_executes_no_test(project):
    project.write({"spec/a_spec.rb": SPEC})
    assert list_summaries(run_check(project, "rspec --dry-run")) == ["`rspec --dry-run` ran no tests"]


def test_rspec_evidence_names_example(project):
    project.commit(
        {"spec/a_spec.rb": 'require "rate"\nRSpec.describe("tax") { it("is 2") { expect(RATE).to eq 2 } }\n'}
    )

    result = project.run("mkdir lib; echo RATE = 2 > lib/rate.rb", "--cap=1", "--json", check="rspec")

    assert result.json["evidence"] == ["spec/a_spec.rb::tax > is 2"], result.text
    assert result.json["proof"] == "proven"
