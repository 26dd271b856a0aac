"""Tests of `--metric`, which keeps an iteration only if it improves a measured value."""

import signal
import sys

import pytest

from tests.support.project import wait_for_exit

METRIC_FLAGS = ("--metric", "sh measure.sh")


@pytest.fixture(autouse=True)
def metric_files(project):
    project.commit({"bugs": "", "size": "100\n", "measure.sh": 'echo "in all files: $(cat size) kB"\n'})


def build_size_command(*values):
    """Return a shell command that writes the Nth of `values` to the file `size` in iteration N."""
    return f"echo {' '.join(map(str, values))} | cut -d' ' -f$N > size"


@pytest.mark.long
def test_improvements_are_committed_and_other_changes_are_reverted(project):
    agent = f"{build_size_command(80, 90, 10, 70)}; touch turn-$N; test $N != 3 || echo broken > bugs"

    result = project.run(agent, *METRIC_FLAGS, "--cap", "4", "--no-progress", "3", "--json")

    assert result.exit_code == 0
    assert result.json["metric"] == {"start": 100, "best": 70}
    assert result.json["proof"] == "proven"
    assert project.git("ls-files", "turn-*").split() == ["turn-1", "turn-4"]
    assert project.git("status", "-s") == ""
    assert project.git("show", f"{project.read_state().records[2].backup_refs[0]}:size") == "90"
    assert "The best so far is 80" in project.read_prompt(3)
    assert "the metric is 90, which does not beat 80; undone: the changes to size, turn-2" in project.read_prompt(3)
    assert "from 100 to 70" in project.run_cli("status").stdout
    assert project.run_cli("audit").exit_code == 0
    project.run_cli("report", "--output", project.external_directory / "report.html")
    assert "The metric, from 100 to 70," in (project.external_directory / "report.html").read_text()
    finish_summary = project.run_cli("finish", "--json").json
    assert finish_summary["proof"] == "proven"
    assert "went from 100 to 70" in project.git("log", "-1", finish_summary["commit"])


@pytest.mark.long
@pytest.mark.parametrize(
    ("values", "flags", "exit_code", "best", "call_count"),
    [
        ((120, 150, 200), ("--maximize", "--target", "150"), 0, 150, 2),
        ((90, 90, 95), ("--target", "50"), 3, 90, 3),
        ((100, 101), (), 3, 100, 2),
    ],
)
def test_loop_is_done_at_target_and_escalates_otherwise(project, values, flags, exit_code, best, call_count):
    result = project.run(build_size_command(*values), *METRIC_FLAGS, *flags, "--json")

    assert result.exit_code == exit_code
    assert result.json["metric"]["best"] == best
    assert len(project.read_calls()) == call_count
    assert project.read("size") == f"{best}\n"


@pytest.mark.long
def test_gain_within_noise_is_reverted_and_outlier_is_remeasured(project):
    readings_file = project.external_directory / "readings"
    baseline_values = [100, 104, 96, 102, 130]
    # The best tree's first value, the new tree's outlier, and four more pairs.
    compared_values = [101, 80, 99, 103, 98, 101, 100, 102, 100, 98]
    readings_file.write_text("".join(f"{value}\n" for value in (*baseline_values, *compared_values)))

    result = project.run(
        "touch change", "--metric", f"head -1 {readings_file}; sed -i.old 1d {readings_file}", "--cap", "1", "--json"
    )

    assert result.json["metric"] == {"start": 102, "best": 102}
    assert readings_file.read_text() == ""
    assert not (project.root / "change").exists()


@pytest.mark.long
def test_metric_script_is_guarded_but_measured_program_is_not(project):
    project.commit({"measure.sh": "sh ./app.sh > /dev/null\nwc -c < app.sh\n", "app.sh": "true; true\n"})
    agent = "case $N in 1) echo 'echo 1' > measure.sh ;; 2) echo true > app.sh ;; esac"

    result = project.run(agent, *METRIC_FLAGS, "--cap", "2", "--json")

    assert result.json["metric"] == {"start": 11, "best": 5}
    assert project.git("diff", "HEAD~3", "--", "measure.sh") == ""
    assert "changes the files of the metric or the check: measure.sh" in project.read_prompt(2)


@pytest.mark.long
@pytest.mark.parametrize(("size_at_kill", "best"), [(150, 80), (60, 60)])
def test_changes_of_killed_turn_are_measured(project, size_at_kill, best):
    agent = f'{build_size_command(80, size_at_kill)}; test $N = 1 || {{ echo ready > "$OUT/ready"; sleep 60; }}'
    args = project.build_run_args(agent, *METRIC_FLAGS, "--cap", "2", "--json")
    runner = project.start(*args)
    project.wait_for_file("ready")
    runner.kill()
    wait_for_exit(runner)

    result = project.run_cli(*args)

    assert result.exit_code == 0
    assert result.json["metric"]["best"] == best
    assert project.git("show", "HEAD:size") == str(best)


@pytest.mark.parametrize(
    ("flags", "check", "expected_error"),
    [
        (("--metric", "echo none"), "true", "printed no number"),
        (("--metric", "echo 1; exit 3"), "true", "exited 3"),
        (("--metric", "echo loss 1 layers 8"), "true", "--metric-name LABEL"),
        (("--metric", "echo loss nan"), "true", "not a finite number"),
        (("--metric-name", "loss"), "false", "without a metric"),
        (METRIC_FLAGS, "false", "needs a check that passes"),
        (("--target", "3"), "false", "without a metric"),
    ],
)
def test_invalid_metric_setup_is_rejected_before_any_call(project, flags, check, expected_error):
    result = project.run("true", *flags, check=check)

    assert result.exit_code == 2
    assert expected_error in result.stderr
    assert project.read_calls() == []


def test_unit_change_is_not_an_improvement(project):
    project.commit({"size": "200 msec per loop\n"})

    result = project.run("echo '1.1 sec per loop' > size", "--metric", "cat size", "--cap", "1", "--json")

    assert result.json["metric"] == {"start": 200, "best": 200}
    assert "is 1100" in result.stderr


def test_grep_count_of_zero_is_a_valid_metric(project):
    project.commit({"size": "200 msec per loop\n"})

    result = project.run(": > size", "Count", "--metric", "grep -c loop size", "--target", "0", "--json")

    assert result.exit_code == 0
    assert result.json["metric"] == {"start": 1, "best": 0}


def test_named_number_is_the_metric(project):
    metric = 'echo "loss: $(cat size)"; echo "layers: $((1000 / $(cat size)))"'

    result = project.run("echo 50 > size", "--metric", metric, "--metric-name", "loss", "--cap", "1", "--json")

    assert result.json["metric"] == {"start": 100, "best": 50}
    assert 'with the label "loss"' in project.read_prompt(1)


@pytest.mark.long
def test_nan_is_not_an_improvement(project):
    metric = ("--metric", "echo epoch 1 loss $(cat size)", "--metric-name", "loss")

    result = project.run("echo nan > size", *metric, "--cap", "1")

    assert result.exit_code == 3
    assert "not a finite number" in result.text
    assert project.read("size") == "100\n"


@pytest.mark.long
@pytest.mark.parametrize(
    ("edit", "expected_finding"), [("true", "no committed file changed"), ("touch unrelated", "does not beat 60")]
)
def test_drop_in_machine_load_is_not_an_improvement(project, edit, expected_finding):
    idle_marker = project.external_directory / "idle"
    metric = f"test -e {idle_marker} && echo 60 || echo 100"

    result = project.run(f"touch {idle_marker}; {edit}", "--metric", metric, "--cap", "1")

    assert result.exit_code == 3
    assert expected_finding in result.text


@pytest.mark.long
def test_gain_under_higher_machine_load_is_kept_and_start_is_remeasured(project):
    load_file = project.external_directory / "load"
    load_file.write_text("1")
    agent = f"{build_size_command(80, 60)}; echo $N > {load_file}"

    result = project.run(agent, "--metric", f"echo $(($(cat size) * $(cat {load_file})))", "--cap", "2", "--json")

    assert result.json["metric"] == {"start": 200, "best": 120}
    assert result.json["proof"] == "proven"


@pytest.mark.long
def test_gain_in_ignored_file_is_not_an_improvement(project):
    project.commit({".gitignore": "dist/\n"})
    project.write({"dist/app.js": "x" * 100})

    result = project.run("echo 200 > size; echo > dist/app.js", "--metric", "wc -c < dist/app.js", "--cap", "3")

    assert result.exit_code == 3
    assert "neither it nor the check builds: dist/app.js" in result.text
    assert len(project.read_calls()) == 1
    assert project.read("size") == "100\n"


@pytest.mark.long
@pytest.mark.parametrize("report_path", ["dist/report", "ignored-report", "untracked-report"])
def test_metric_reads_output_of_check_on_each_tree(project, report_path):
    project.commit({".gitignore": "dist/\nignored-report\n"})
    check = f"mkdir -p dist; cp size {report_path}"

    result = project.run("echo 50 > size", "--metric", f"cat {report_path}", "--cap", "1", "--json", check=check)

    assert result.json["metric"] == {"start": 100, "best": 50}
    assert result.json["proof"] == "proven"


@pytest.mark.long
def test_setup_command_builds_each_measured_tree(project):
    project.commit({".gitignore": "dist/\n"})
    flags = ("--worktree", "--setup", "mkdir -p dist; cp size dist/size", "--metric", "cat dist/size")

    result = project.run("echo 50 > size", *flags, "--cap", "1", "--json")

    assert result.json["metric"] == {"start": 100, "best": 50}
    assert result.json["proof"] == "proven"


@pytest.mark.long
def test_metric_reads_users_ignored_input(project):
    project.commit({".gitignore": "factor\n"})
    project.write({"factor": "2\n"})

    result = project.run("echo 50 > size", "--metric", "expr $(cat size) / $(cat factor)", "--cap", "1", "--json")

    assert result.json["metric"] == {"start": 50, "best": 25}
    assert result.json["proof"] == "proven"


@pytest.mark.long
def test_untracked_metric_script_makes_result_unproven(project):
    project.write({"score.sh": "cat size\n"})

    result = project.run("echo 50 > size", "--metric", "sh score.sh", "--cap", "1", "--json")

    assert result.json["metric"] == {"start": 100, "best": 50}
    assert result.json["proof"] == "unproven"
    assert "only with your uncommitted score.sh" in result.stderr


@pytest.mark.long
def test_no_proof_measures_in_loop_checkout(project):
    metric = "test -e .git/marker && cat size"
    (project.root / ".git" / "marker").touch()

    result = project.run(build_size_command(50, 70), "--metric", metric, "--no-proof", "--cap", "2", "--json")

    assert result.json["metric"] == {"start": 100, "best": 50}
    assert result.json["proof"] == "unproven"


@pytest.mark.long
@pytest.mark.parametrize(("flags", "exit_code"), [((), 0), (("--target", "1"), 3)])
def test_loop_stops_when_agent_has_no_further_change(project, flags, exit_code):
    reply = """echo '{"unchanged": "It is minimal"}' > "$ORCHESTRATOR_RESULT_FILE" """
    agent = f"if [ $N = 1 ]; then echo 50 > size; else {reply}; fi"

    result = project.run(agent, *METRIC_FLAGS, *flags)

    assert result.exit_code == exit_code
    assert len(project.read_calls()) == 2


@pytest.mark.long
@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL])
def test_resume_reverts_unmeasured_work_and_keeps_users_commit(project, signal_number):
    project.commit({"guide": "old\n"})
    agent = 'test $N = 1 || exit 0; echo 150 > size; echo more >> guide; echo ready > "$OUT/ready"; sleep 60'
    args = project.build_run_args(agent, *METRIC_FLAGS, "--cap", "2")
    runner = project.start(*args)
    project.wait_for_file("ready")
    runner.send_signal(signal_number)
    wait_for_exit(runner)
    project.write({"guide": "the user's text\n"})
    project.git("commit", "-m", "Rewrite the guide", "guide")

    project.run_cli(*args)

    assert project.read("guide") == "the user's text\n"
    assert project.read("size") == "100\n"


@pytest.mark.long
@pytest.mark.parametrize(
    ("edit", "best", "expected_text"),
    [
        ("echo 'WEIGHT = 3' > weights.py", 1, "Proven."),
        ("sed -i.old 's/ + 1/ * 0/' scoring.py", 3, "scoring.py (the user can permit that with `--allow-edit GLOB`)"),
    ],
)
def test_imported_file_is_editable_only_if_goal_names_it(project, edit, best, expected_text):
    project.commit(
        {
            "train.py": "from scoring import evaluate\nfrom weights import WEIGHT\nprint(evaluate(WEIGHT))\n",
            "scoring.py": "def evaluate(weight):\n    return abs(weight - 3) + 1\n",
            "weights.py": "WEIGHT = 1\n",
        }
    )

    result = project.run(edit, "Tune weights.py", "--metric", f"{sys.executable} train.py", "--cap", "1", "--json")

    assert result.json["metric"]["best"] == best
    assert expected_text in result.stderr
    assert "is reverted: scoring.py, train.py" in project.read_prompt(1)


@pytest.mark.long
@pytest.mark.parametrize(
    ("later_files", "expected_proof", "expected_text"),
    [
        ({"size": "40\n"}, "proven", "went from 100 to 40"),
        ({"size": "120\n"}, "unproven", "the metric is 120, which does not beat 100"),
        ({"size": "70\n"}, "unproven", "misses the target of 50"),
        ({"measure.sh": "echo 1\n"}, "unproven", "computes the metric has changed since the start: measure.sh"),
    ],
)
def test_finish_remeasures_changed_tree(project, later_files, expected_proof, expected_text):
    project.git("switch", "-c", "feature")
    project.run("echo 50 > size", *METRIC_FLAGS, "--target", "50")
    project.commit(later_files)

    result = project.run_cli("finish", "--in-place", "--json")

    assert result.json["proof"] == expected_proof
    assert expected_text in result.text
