"""The fleet commands, against a real Temporal server."""

import signal
import subprocess
from collections import Counter

import pytest

from tests.fleet.calls import LOG_CALL, read_calls
from tests.support.cluster import find_temporal
from tests.support.project import CHECK, FIX_ALL, FIX_ONE, Project, is_alive, wait_until
from tests.support.suite import OVERFIT_TEST, SUITE, TESTS

pytestmark = pytest.mark.fleet


def test_cap_and_audit_survive_worker_and_server_failures(project, cluster):
    # Each worker's third call hangs until the test has killed or frozen that worker.
    script = f"""{LOG_CALL}; echo >> "$OUT/calls-$PPID"
        if [ $(wc -l < "$OUT/calls-$PPID") = 3 ] && [ ! -e "$OUT/thawed" ]; then
            echo "$$ $R $N" > "$OUT/hung-$PPID"; until [ -e "$OUT/thawed" ]; do sleep 0.1; done; touch stale
        fi
        case $R in *7.git) echo $N > bugs ;; *) {FIX_ONE}; {FIX_ONE} ;; esac"""
    args = [
        *cluster.create_repos(20),
        "--agent",
        project.create_agent(script),
        "--check",
        CHECK,
        "--cap",
        "3",
        "--json",
    ]
    killed_worker = cluster.start_worker("one")
    frozen_worker = cluster.start_worker("two")
    assert cluster.run_cli("submit", *args).exit_code == 0

    orphan_pid = project.wait_for_file(f"hung-{killed_worker.pid}").split()[0]
    _, repo, iteration = project.wait_for_file(f"hung-{frozen_worker.pid}").split()
    killed_worker.kill()
    frozen_worker.send_signal(signal.SIGSTOP)
    cluster.server.kill()
    cluster.server.wait()
    cluster.start_server()
    killed_worker.wait()
    replacement = cluster.start_worker("one", jobs=3)
    project.write({f"../calls-{replacement.pid}": "\n" * 3})
    wait_until(lambda: not is_alive(orphan_pid))
    log_command = ["git", "-C", project.external_directory / repo, "log", "--format=%s", "orchestrator/validate"]
    wait_until(
        lambda: f"iteration {iteration}," in subprocess.check_output(log_command, text=True), timeout_seconds=180
    )
    frozen_worker.send_signal(signal.SIGCONT)
    project.write({"../thawed": ""})

    result = cluster.run_cli("submit", *args, "--wait")

    assert result.exit_code == 3
    assert "in 0 of 20" in result.stderr
    assert Counter(row["status"] for row in result.json) == {"done": 18, "escalated": 2}
    assert len(set(read_calls(project))) == len(read_calls(project))
    assert max(int(line.split()[1]) for line in read_calls(project)) == 3
    for index, row in enumerate(result.json):
        project.git("clone", "--quiet", "--branch", "orchestrator/validate", row["repo"], f"../clone-{index}")
        clone = Project(project.external_directory / f"clone-{index}", project.external_directory)
        assert clone.run_cli("audit").exit_code == 0
        assert clone.read_state().status == row["status"]
        assert clone.git("ls-files", "stale") == ""


def test_total_budget_escalates_repositories_until_extended(project, cluster, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", "canary-0123")
    script = f"""{LOG_CALL}; {FIX_ALL}; echo '{{"cost_usd": 1}}' > $RESULT"""
    check = f'test canary-0123 = "$DEPLOY_TOKEN" && {CHECK}'
    args = [
        *cluster.create_repos(5),
        "--agent",
        project.create_agent(script),
        "--check",
        check,
        "--max-total-cost",
        "2.5",
        "--wait",
        "--json",
    ]
    cluster.start_worker("one", jobs=4)

    result = cluster.run_cli("submit", *args)
    escalated_urls = [row["repo"] for row in result.json if row["stop_rule"] == "budget"]
    assert result.exit_code == 3
    assert len(read_calls(project)) == 3
    assert len(escalated_urls) == 2
    late_repo_flags = cluster.create_repos(1, "late")
    assert cluster.run_cli("submit", *late_repo_flags, *args, "--cap", "9").exit_code == 2
    assert [row["stop_rule"] for row in cluster.run_cli("submit", *late_repo_flags, *args).json].count("budget") == 3

    wait_until(lambda: len(cluster.run_cli("status", "--json").json) == 6)
    assert cluster.run_cli("close", "validate", "--repo", escalated_urls[0]).exit_code == 0
    assert cluster.run_cli("extend", "validate", "--max-total-cost", "9", "--reason", "more").exit_code == 0
    assert Counter(row["status"] for row in cluster.run_cli("submit", *args).json) == {"done": 4, "escalated": 1}
    assert "closed" in cluster.run_cli("status").stdout

    show_arguments = [
        "workflow",
        "show",
        "--address",
        cluster.server_flag[1],
        "--detailed",
        "-w",
        f"orchestrator:validate:{escalated_urls[1]}",
    ]
    history = subprocess.check_output([find_temporal(), *show_arguments], text=True)
    assert "masked:DEPLOY_TOKEN" in history
    assert "canary" not in history


def test_missing_repository_does_not_block_extending_another(project, cluster):
    args = [
        *cluster.create_repos(1),
        "--repo",
        "/no/such.git",
        "--agent",
        project.create_agent(FIX_ONE),
        "--check",
        CHECK,
        "--cap",
        "1",
        "--wait",
        "--json",
    ]
    cluster.start_worker("one")
    valid_row, missing_row = cluster.run_cli("submit", *args).json
    assert valid_row["stop_rule"] == "cap"
    assert missing_row["status"] == "escalated"
    assert "ls-remote" in missing_row["finding"]

    wait_until(lambda: len(cluster.run_cli("status", "--json").json) == 2)
    assert cluster.run_cli("extend", "validate", "--repo", valid_row["repo"], "--reason", "same cap").exit_code == 2
    result = cluster.run_cli("extend", "validate", "--repo", valid_row["repo"], "--cap", "3", "--reason", "continue")
    assert result.exit_code == 0

    assert cluster.run_cli("submit", *args).json[0]["status"] == "done"
    assert project.read_calls() == [1, 2, 3]
    assert cluster.run_cli("close", "validate").stdout == "/no/such.git: closed\n"
    assert "credential" in cluster.run_cli("submit", "--repo", "https://me:pw@example.invalid/r.git").stderr


def test_review_applies_to_every_repository(project, cluster):
    project.commit(SUITE)
    args = [
        *cluster.create_repos(2),
        "--agent",
        project.create_agent(f"{FIX_ALL}; {OVERFIT_TEST}"),
        "--check",
        CHECK,
        "--wait",
        "--json",
    ]
    cluster.start_worker("one")
    assert [row["proposals"] for row in cluster.run_cli("submit", *args).json] == [[TESTS], [TESTS]]

    assert cluster.run_cli("review", "validate", "--accept").exit_code == 0

    assert [row["status"] for row in cluster.run_cli("submit", *args).json] == ["done", "done"]
    assert project.read_calls() == [1, 1]
