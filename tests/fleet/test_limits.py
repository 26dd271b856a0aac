"""Quota timers, clone eviction, terminated workflows, Git LFS, pull requests and TLS in a fleet."""

import asyncio
import os
import ssl
import subprocess
import threading
from contextlib import closing, suppress
from pathlib import Path

import pytest
from hpack.huffman import HuffmanEncoder
from hpack.huffman_constants import REQUEST_CODES, REQUEST_CODES_LENGTH

from tests.delivery import mock_forges
from tests.fleet.calls import LOG_CALL, read_calls
from tests.support.cluster import find_or_install_program, find_temporal
from tests.support.project import CHECK, FIX_ALL, FIX_ONE, wait_until

pytestmark = pytest.mark.fleet


def test_quota_wait_releases_worker_slot(project, cluster):
    script = f"""{LOG_CALL}
        if [ ! -e "$OUT/quota-reported" ]; then touch "$OUT/quota-reported"; exit 75; fi
        {FIX_ALL}"""
    cluster.start_worker("one", "--max-clones", "1")

    result = cluster.run_cli(
        "submit", *cluster.create_repos(2), "--agent", project.create_agent(script), "--check", CHECK, "--wait"
    )

    first_call, second_call, third_call = read_calls(project)
    assert result.exit_code == 0, result.text
    assert first_call == third_call
    assert first_call != second_call
    assert len(list((project.external_directory / "one").iterdir())) == 1


def test_terminated_workflow_releases_budget_reservation(project, cluster):
    script = f"""{LOG_CALL}; test -e "$OUT/terminated" || sleep 600; {FIX_ALL}; echo '{{"cost_usd": 1}}' > $RESULT"""
    args = [
        *cluster.create_repos(2),
        "--agent",
        project.create_agent(script),
        "--check",
        CHECK,
        "--max-total-cost",
        "9",
        "--json",
    ]
    cluster.start_worker("one", jobs=2)
    cluster.run_cli("submit", *args)
    workflow_id = f"orchestrator:validate:{project.external_directory / read_calls(project)[0].split()[0]}"
    subprocess.run(
        [find_temporal(), "workflow", "terminate", "--address", cluster.server_flag[1], "-w", workflow_id], check=True
    )
    (project.external_directory / "terminated").touch()

    assert sorted(row["status"] for row in cluster.run_cli("submit", *args, "--wait").json) == ["done", "escalated"]


def test_higher_total_raises_inherited_max_cost(project, cluster):
    script = f"""{FIX_ONE}; echo '{{"cost_usd": 1}}' > $RESULT"""
    args = [
        *cluster.create_repos(1),
        "--agent",
        project.create_agent(script),
        "--check",
        CHECK,
        "--max-total-cost",
        "1",
        "--wait",
    ]
    cluster.start_worker("one")
    assert cluster.run_cli("submit", *args).exit_code == 3
    wait_until(lambda: cluster.run_cli("status", "--json").json)

    extend_result = cluster.run_cli("extend", "validate", "--max-total-cost", "9", "--reason", "more")
    submit_result = cluster.run_cli("submit", *args)

    assert extend_result.exit_code == 0, extend_result.text
    assert submit_result.exit_code == 0
    assert project.read_calls() == [1, 2, 3]
    assert "has a total budget already" in submit_result.stderr


def test_quota_wait_timeout_escalates(project, cluster):
    script = f'test -e "$OUT/quota-reset" || exit 75; {FIX_ALL}'
    args = [
        *cluster.create_repos(1),
        "--agent",
        project.create_agent(script),
        "--check",
        CHECK,
        "--quota-wait",
        "7s",
        "--wait",
    ]
    cluster.start_worker("one")

    result = cluster.run_cli("submit", *args)
    assert result.exit_code == 3, result.text
    assert "a quota did not reset within 7s" in result.stdout

    (project.external_directory / "quota-reset").touch()
    wait_until(lambda: cluster.run_cli("status", "--json").json)
    extend_result = cluster.run_cli("extend", "validate", "--max-total-cost", "9", "--reason", "more")
    assert extend_result.exit_code == 2
    assert "no total budget" in extend_result.stderr
    assert cluster.run_cli("extend", "validate", "--reason", "the quota has reset").exit_code == 0
    assert cluster.run_cli("submit", *args).exit_code == 0


def test_terminated_budget_restarts_from_recorded_cost(project, cluster):
    script = f"""{FIX_ONE}; echo '{{"cost_usd": 1}}' > $RESULT"""
    args = [
        *cluster.create_repos(1),
        "--agent",
        project.create_agent(script),
        "--check",
        CHECK,
        "--cap",
        "1",
        "--max-cost",
        "9",
    ]
    args += ["--max-total-cost", "9", "--wait", "--json"]
    cluster.start_worker("one")
    cluster.run_cli("submit", *args)
    workflow_id = "orchestrator-budget:validate"
    subprocess.run(
        [find_temporal(), "workflow", "terminate", "--address", cluster.server_flag[1], "-w", workflow_id], check=True
    )
    wait_until(lambda: cluster.run_cli("status", "--json").json)

    cluster.run_cli("extend", "validate", "--cap", "5", "--reason", "more")
    wait_until(lambda: "was ended in Temporal" in cluster.run_cli("status").stdout)
    cluster.run_cli("extend", "validate", "--max-total-cost", "2", "--reason", "again")

    (row,) = cluster.run_cli("submit", *args).json
    assert row["stop_rule"] == "budget"
    assert row["cost_usd"] == 2


def test_failed_clones_are_evicted(project, cluster):
    missing_repo_flags = [word for name in "abc" for word in ("--repo", f"file://{project.external_directory / name}")]
    cluster.start_worker("one", "--max-clones", "1")

    result = cluster.run_cli("submit", *missing_repo_flags, "--agent", "true", "--check", CHECK, "--wait")

    assert result.exit_code == 3
    assert len(list((project.external_directory / "one").iterdir())) == 1


def test_new_lfs_objects_are_pushed(project, cluster, monkeypatch):
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{Path(find_or_install_program('git-lfs', 'git-lfs')).parent}")
    project.git("lfs", "install", "--skip-repo")
    project.commit({".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n"})
    project.commit({"old.bin": "a version that the remote's store has lost\n"})
    project.git("rm", "-q", "old.bin")
    project.git("commit", "-qm", "Remove it")
    _, remote = cluster.create_repos(1)
    cluster.start_worker("one")
    agent = project.create_agent(f"{FIX_ALL}; echo weights > model.bin")

    result = cluster.run_cli("submit", "--repo", f"file://{remote}", "--agent", agent, "--check", CHECK, "--wait")

    lfs_objects = [file.read_text() for file in Path(remote, "lfs", "objects").rglob("*") if file.is_file()]
    assert result.exit_code == 0, result.text
    assert lfs_objects == ["weights\n"]


def test_submit_pr_opens_one_pull_request(project, cluster, monkeypatch):
    with closing(mock_forges.GitHub(project)) as forge:
        monkeypatch.setenv(forge.token_variable, forge.token)
        url = project.git("config", "remote.origin.url")
        project.git("config", "--global", f"url.{forge.bare_repo.root}.insteadOf", url)
        cluster.start_worker("one")
        agent = project.create_agent(f'{FIX_ALL}; env > "$OUT/environment"')
        args = ["--repo", url, "--agent", agent, "--check", CHECK]

        (row,) = cluster.run_cli("submit", *args, "--pr", "--forge", "github", "--wait", "--json").json

        assert row["status"] == "done", row
        assert row["proof"] == "proven"
        assert len(forge.list_pull_requests()) == 1
        assert row["pull_request"] in cluster.run_cli("status").stdout
        assert forge.token not in (project.external_directory / "environment").read_text()


def test_tls_uses_client_certificate_and_api_key(project, cluster, monkeypatch):
    cert, key = project.external_directory / "cert.pem", project.external_directory / "key.pem"
    extensions = ["-addext", "subjectAltName=DNS:localhost", "-addext", "basicConstraints=critical,CA:FALSE"]
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=localhost", *extensions]
    subprocess.run([*request, "-keyout", key, "-out", cert], check=True, capture_output=True)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=cert)
    context.load_cert_chain(cert, key)
    context.verify_mode = ssl.CERT_REQUIRED
    context.set_alpn_protocols(["h2"])
    traffic = bytearray()

    async def copy_stream(reader, writer):
        with closing(writer), suppress(OSError):
            while chunk := await reader.read(65536):
                traffic.extend(chunk)
                writer.write(chunk)

    async def relay_connection(reader, writer):
        from_server, to_server = await asyncio.open_connection(*cluster.server_flag[1].split(":"))
        await asyncio.gather(copy_stream(reader, to_server), copy_stream(from_server, writer))

    loop = asyncio.new_event_loop()
    proxy = loop.run_until_complete(asyncio.start_server(relay_connection, "127.0.0.1", 0, ssl=context))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    monkeypatch.setenv("TEMPORAL_API_KEY", "dummy-key")
    status = ["fleet", "status", "--server", f"localhost:{proxy.sockets[0].getsockname()[1]}", "--tls-ca", cert]

    anonymous_result = project.run_cli(*status)
    certificate_result = project.run_cli(*status, "--tls-cert", cert, "--tls-key", key)

    loop.call_soon_threadsafe(proxy.close)
    assert anonymous_result.exit_code == 2
    assert certificate_result.exit_code == 0
    assert HuffmanEncoder(REQUEST_CODES, REQUEST_CODES_LENGTH).encode(b"Bearer dummy-key") in traffic
