"""Tests that secrets, paths and terminal escapes in a loop's output reach no commit, log or terminal."""

import os
import subprocess
import sys
from dataclasses import fields

import pytest

from orchestrator.cli.output import print_line
from orchestrator.state.records import CallRecord, ObservationSummary, ProofRecord, Record
from orchestrator.store.redaction import VERBATIM_FIELDS, redact_record
from orchestrator.system.git.repo import Repo
from orchestrator.system.secrets import SecretMasker
from tests.support.project import FIX_ALL

PASSWORD = "walnut-otter-93"
TOKEN = "ghp_" + "Zq7" * 12


@pytest.mark.long
@pytest.mark.parametrize("flags", [(), ("--worktree",)])
def test_secrets_are_absent_from_commits_logs_and_terminal(project, monkeypatch, tmp_path, flags):
    project.commit({".gitignore": ".env\n", "web/index.txt": ""})
    (project.root / "web/.env").write_text(f'export DB_PASSWORD="{PASSWORD}" # local\n')
    monkeypatch.setenv("DATABASE_URL", "postgres://app:Zq81madeUp@db.invalid/app")
    (tmp_path / "output").write_text(f"denied: {PASSWORD} Zq81madeUp {TOKEN}")
    print_secrets = f"cat {tmp_path / 'output'}"

    result = project.run(print_secrets, "--cap", "1", *flags, check=f"{print_secrets}; false")

    logs = [path.read_text() for path in project.root.glob(".git/orchestrator/logs/*/*.*")]
    for text in (project.git("log", "--all", "-p"), result.stdout + result.stderr, "".join(logs)):
        assert "denied: [masked:DB_PASSWORD] [masked:DATABASE_URL.password] [masked:github-token]" in text
        assert [secret for secret in (PASSWORD, "Zq81madeUp", TOKEN) if secret in text] == []


def test_nested_text_fields_of_record_are_redacted(project):
    text = f"{project.root}/bugs \x1b]0;title\x07{TOKEN}"
    record = Record("Iteration", "t", call=CallRecord(unchanged_reason=text), proof=ProofRecord(doubts=(text,)))

    with Repo.discover(project.root) as repo:
        redacted_record = redact_record(record, repo, SecretMasker({"A_TOKEN": "Iteration"}))

    assert redacted_record.kind == "Iteration"
    assert redacted_record.call.unchanged_reason == "./bugs [masked:github-token]"
    assert redacted_record.proof.doubts == ("./bugs [masked:github-token]",)


def test_every_verbatim_field_exists():
    names = {field.name for cls in (Record, ObservationSummary, ProofRecord) for field in fields(cls)}
    assert VERBATIM_FIELDS - names == set()


def test_goal_with_token_is_masked_and_matches_existing_loop(project):
    arguments = (f"Revoke {TOKEN}", "--id", "revoke", "--quota-wait", "0.01s")
    project.run("exit 75", *arguments)

    assert project.read_state("revoke").definition.goal == "Revoke [masked:github-token]"
    assert project.run("exit 75", *arguments).exit_code == 4


def test_printed_line_has_no_terminal_escape(capsys):
    print_line("Work \x1b]0;title\x07done\r\x9b2J")
    assert capsys.readouterr().out == "Work done2J\n"


def test_huge_result_file_is_ignored(project):
    result = project.run(f"{FIX_ALL}; dd if=/dev/zero of=$RESULT bs=1 count=0 seek=1000000000")

    assert result.exit_code == 0
    assert "ignored the result file: it is larger than" in result.stderr


@pytest.mark.long
def test_check_mark_is_committed_under_ascii_locale(project):
    project.commit({"check.sh": "echo '\u2713 adds zero'; test ! -s bugs"})
    environment = {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-m", "orchestrator", *project.build_run_args(FIX_ALL, check="sh check.sh")]

    result = subprocess.run(command, cwd=project.root, env=environment, capture_output=True, check=False)

    assert result.returncode == 0, result.stderr
    assert "\u2713 adds zero" in project.git("log", "--format=%B")
