"""Tests of masking secrets in text and in logs."""

import io
import subprocess
import sys
import time

import pytest

from orchestrator.system.process.capture import LogWriter
from orchestrator.system.secrets import SecretMasker

GITHUB_TOKEN = "ghp_" + "Zq7" * 12
PASSWORD = "Zq81madeUpValue77"
KEY_BODY = "bm90IGEga2V5IGF0IGFsbA" * 2
PRIVATE_KEY = "-----BEGIN RSA PRIVATE" + f" KEY-----\n{KEY_BODY}\nYQ==\n-----END RSA PRIVATE KEY-----"


@pytest.mark.parametrize(
    ("token", "kind"),
    [
        (GITHUB_TOKEN, "github-token"),
        ("github_pat_" + "a1" * 11 + "_" + "b2" * 29, "github-token"),
        ("glpat-" + "a1" * 10, "gitlab-token"),
        ("AKIA" + "Q7" * 8, "aws-key"),
        ("xoxb-" + "1234-5678-" + "a1" * 12, "slack-token"),
        ("https://hooks.slack.com/services/" + "T01/B02/" + "a1" * 12, "slack-token"),
        ("sk_live_" + "a1" * 30, "stripe-key"),
        ("sk-ant-" + "api03-" + "a1" * 40, "anthropic-key"),
        ("sk-" + "a1" * 10 + "T3BlbkFJ" + "b2" * 10, "openai-key"),
        ("SG." + "a" * 22 + "." + "b" * 43, "sendgrid-key"),
        ("AccountKey=" + "a1/+" * 21 + "ab==", "azure-key"),
        ("eyJhbGciOiJIUzI1NiJ9" + ".eyJzdWIiOiIxIn0.c2lnbmF0dXJl", "json-web-token"),
        (PRIVATE_KEY, "private-key"),
    ],
)
@pytest.mark.parametrize("prefix", ["got ", "got\\n", "\x1b[31m"])
def test_well_known_token_is_masked_whole(token, kind, prefix):
    assert SecretMasker({}).redact_secrets(f"{prefix}{token}, twice") == f"{prefix}[masked:{kind}], twice"


@pytest.mark.parametrize(
    "url",
    [
        "postgres://app:{}@db.invalid/app",
        "redis://:{}@db.invalid",
        "mysql://app:a$b@{}!@db.invalid",
        "https://{}abcdef@git.invalid/repo",
        "https://api.invalid/items?page=2&access_token={}",
    ],
)
def test_url_credential_is_masked(url):
    assert PASSWORD not in SecretMasker({}).redact_secrets(url.format(PASSWORD))


@pytest.mark.parametrize(
    "text",
    [
        "8d29a08f3c1e4b7a9d0c5e6f7a8b9c0d1e2f3a4b",
        "test_ghp_tokens_are_masked_in_the_output_of_every_check",
        "task-runner-configuration-is-loaded-from-the-parent-directory",
        "npm_config_registry_and_a_long_suffix_of_ordinary_words",
        "test_parse[http://user:pass@host]",
        "postgres://app:${DB_PASSWORD}@db/app",
        "http://localhost:8080/@scope/package",
        "ssh://git@host.invalid:22/repo",
        "AKIA" + "IOSFODNN7EXAMPLE",
    ],
)
def test_ordinary_text_is_unchanged(text):
    assert SecretMasker({}).sanitize_text(text) == text


def test_command_with_url_password_can_be_unmasked():
    url = f"postgres://app:{PASSWORD}@db.invalid/app"
    secrets = SecretMasker({"DATABASE_URL": url})

    command = secrets.mask_text(f"psql {url}")

    assert command == "psql postgres://app:[masked:DATABASE_URL.password]@db.invalid/app"
    assert secrets.sanitize_text(command) == command
    assert secrets.unmask_text(command) == f"psql {url}"
    assert SecretMasker({}).find_missing_variables(command) == ["DATABASE_URL"]


def test_dotenv_settings_are_preserved_and_secrets_cannot_be_unmasked():
    secrets = SecretMasker({}, dotenv_variables=[("HOST", "localhost"), ("DB_PASS", "otter-93"), ("MAPS", PASSWORD)])

    text = secrets.sanitize_text(f"localhost otter-93 {PASSWORD}")

    assert text == "localhost [masked:DB_PASS] [masked:MAPS]"
    assert secrets.unmask_text(text) == text


@pytest.mark.long
@pytest.mark.parametrize(
    "unit", ["sk-", "eyJ-", "://a:", "://a:@", "xoxb-1-", "?token=", "-----BEGIN PRIVATE KEY-----"]
)
def test_repetitive_text_is_redacted_in_linear_time(unit):
    start_time = time.process_time()
    SecretMasker({}).redact_secrets(unit * 200_000)
    assert time.process_time() - start_time < 5


def test_text_without_token_does_not_import_detect_secrets():
    script = (
        "import sys; from orchestrator.system.secrets import SecretMasker;"
        "SecretMasker({}).sanitize_text('task-one failed'); print('detect_secrets' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


def test_log_masks_secrets_that_span_chunks():
    file = io.BytesIO()
    writer = LogWriter(file, SecretMasker({}).redact_secrets)

    for byte in f"{PRIVATE_KEY}\n{GITHUB_TOKEN}".encode() + b" \xff":
        writer.write(bytes([byte]))
    writer.flush()

    assert file.getvalue() == b"[masked:private-key]\n[masked:github-token] \xff"
