"""The adapter for Aider.

Aider always exits 0, and mixes the model's text with its own output, so the result is read from its log files.
"""

import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath

from orchestrator.agents.adapter import Adapter, Invocation, Transcript
from orchestrator.agents.program import parse_json_event
from orchestrator.agents.protocol import Request, Usage
from orchestrator.agents.requirements import ALL_VENDOR_KEYS, SandboxRequirements
from orchestrator.state.layout import is_managed_path
from orchestrator.system.files import read_text
from orchestrator.system.git.command import Git

MAX_FILES = 12
MAX_BYTES = 200_000
MAX_RETRIES = 2

_EVENTS_FILE = "aider-events.jsonl"
_HISTORY_FILE = "aider-exchanges.log"
_MESSAGE_FILE = "aider-message.txt"
# The run is unattended, so every prompt is confirmed. The other flags disable the prompts that should be declined.
_UNATTENDED_ARGS = (
    *("--yes-always", "--no-auto-commits", "--no-dirty-commits", "--no-gitignore", "--no-suggest-shell-commands"),
    *("--no-analytics", "--no-check-update", "--no-show-release-notes", "--no-show-model-warnings"),
    *("--no-detect-urls", "--no-pretty", "--no-fancy-input"),
    "--no-stream",  # Aider only estimates the tokens of a streamed reply.
    *("--chat-history-file", os.devnull, "--input-history-file", os.devnull),
)
_CACHE_DIRECTORY = ".aider.tags.cache.v4"  # No flag changes this location.
# This exact text identifies a cache that the orchestrator created, possibly in an earlier release.
_CACHE_GITIGNORE = "# orchestrator removes this folder when Aider ends.\n*\n"
_NO_MODEL_MESSAGE = "No LLM model was specified and no API keys were provided."
_STATUS_BY_EXCEPTION = {
    "AuthenticationError": 401,
    "PermissionDeniedError": 403,
    "NotFoundError": 404,
    "BadRequestError": 400,
    "Timeout": 408,
    "RateLimitError": 429,
    "InternalServerError": 500,
    "BadGatewayError": 502,
    "ServiceUnavailableError": 503,
    "APIConnectionError": 503,
}


class Aider(Adapter):
    program = "aider"
    install = "pipx install aider-chat"
    login = "set your provider's key, such as OPENAI_API_KEY, and check the model's name"
    reports_cost = True

    def invoke(self, request: Request) -> Invocation:
        events_file, history_file, message_file = (
            request.file(name) for name in (_EVENTS_FILE, _HISTORY_FILE, _MESSAGE_FILE)
        )
        for log in (events_file, history_file):  # Aider appends to its logs.
            log.unlink(missing_ok=True)
        # A message that starts with `/` or `!` would be run as a command.
        message_file.write_bytes(b"\n" + request.write_prompt().read_bytes())
        args = [*_UNATTENDED_ARGS, "--message-file", str(message_file)]
        args += ["--analytics-log", str(events_file), "--llm-history-file", str(history_file)]
        if request.model:
            args += ["--model", request.model]
        file_flag = "--read" if request.read_only else "--file"
        args += [f"{file_flag}={path}" for path in find_mentioned_files(request)]
        args += request.args
        if request.read_only:
            args += ["--chat-mode", "ask", "--dry-run", "--load", os.devnull]
        _create_ignored_cache(request.root / _CACHE_DIRECTORY)
        # Aider wraps error messages at COLUMNS, and opens any URL in them with BROWSER.
        return Invocation(args, {"COLUMNS": "10000"}, defaults={"BROWSER": "true"})

    def needs(self, env: Mapping[str, str]) -> SandboxRequirements:
        home = Path.home()
        hosts = ("raw.githubusercontent.com",)  # Aider downloads its price list from here.
        return SandboxRequirements(
            (home / ".aider",), settings_files=(home / ".aider.conf.yml",), hosts=hosts, keys=ALL_VENDOR_KEYS
        )

    def read(self, line: str, transcript: Transcript) -> Iterator[str]:
        memo = transcript.memo
        line = line.rstrip()
        banner = re.match(r"(?:Main model|Model): (\S+) with ", line)
        if banner and not transcript.model:
            transcript.model = banner[1]
        elif line == _NO_MODEL_MESSAGE and not transcript.model:
            transcript.error, transcript.outcome = line, "unavailable"
        elif re.match(r"litellm\.\w+: ", line):
            memo["error"] = line
        elif line.startswith("Retrying in "):
            memo["retries"] = memo.get("retries", 0) + 1
        elif line.startswith("Tokens: "):
            memo.clear()
        elif re.fullmatch(r"Model \S+ has hit a token limit!", line):
            memo["limit"] = line
        if line:
            yield line

    def is_stuck(self, request: Request, transcript: Transcript) -> bool:
        """Detect a wait for a browser login, which happens with no model, or retries, which last over a minute."""
        if transcript.outcome == "unavailable":
            return True
        return transcript.memo.get("retries", 0) > MAX_RETRIES and _has_last_request_failed(_read_replies(request))

    def finish(self, request: Request, transcript: Transcript) -> None:
        if read_text(request.root / _CACHE_DIRECTORY / ".gitignore") == _CACHE_GITIGNORE:
            shutil.rmtree(request.root / _CACHE_DIRECTORY, ignore_errors=True)
        replies = _read_replies(request)
        memo = transcript.memo
        transcript.text = next(filter(None, reversed(replies)), "")
        transcript.answered = bool(transcript.text)
        events = read_text(request.file(_EVENTS_FILE)) or ""
        for event in map(parse_json_event, events.split("\n")):
            properties = event.get("properties", {})
            if event.get("event") == "message_send":
                # Aider does not count cached input separately, and reports 0 for a model with no known price.
                usage = Usage(
                    properties["prompt_tokens"], 0, 0, properties["completion_tokens"], properties["cost"] or None
                )
                transcript.add_usage(transcript.model, usage)
            elif event.get("event") == "message_send_exception":
                memo["error"] = properties["exception"]
        if "limit" in memo:
            transcript.error, transcript.outcome = memo["limit"], "limit"
            # Aider's usage for a rejected request is only an estimate.
            if _has_last_request_failed(replies) and not transcript.answered:
                transcript.usage = {}
        elif _has_last_request_failed(replies):
            transcript.error = memo.get("error", "the model's reply was empty")
            exception_name = transcript.error.partition(":")[0].removeprefix("litellm.")
            transcript.status = _STATUS_BY_EXCEPTION.get(exception_name)
        transcript.settle_refusal()


def find_mentioned_files(request: Request) -> list[str]:
    """Return the tracked files that the prompt mentions, in order. Aider adds any other that the model requests."""
    tracked_paths = {path for path in Git(request.root).list_paths("ls-files") if not is_managed_path(path)}
    paths_by_name = defaultdict(list)
    for path in tracked_paths:
        paths_by_name[PurePosixPath(path).name].append(path)
    selected_paths: list[str] = []
    remaining_bytes = MAX_BYTES
    words = re.findall(r"[\w./@+-]+", request.prompt.replace(f"{request.root}/", ""))
    for word in dict.fromkeys(words):
        path = word.rstrip(".").removeprefix("./")
        if path not in tracked_paths and "." in path and len(paths_by_name.get(path, ())) == 1:
            (path,) = paths_by_name[path]
        file = request.root / path
        if path in tracked_paths and path not in selected_paths and file.is_file() and not file.is_symlink():
            size = file.stat().st_size
            if size <= remaining_bytes and b"\0" not in file.read_bytes():
                selected_paths.append(path)
                remaining_bytes -= size
    return selected_paths[:MAX_FILES]


def _create_ignored_cache(directory: Path) -> None:
    """Create the cache `directory` with a .gitignore, in case the runner is killed before it can remove it.

    An existing directory belongs to the user, and is left unchanged.
    """
    if not os.path.lexists(directory):
        directory.mkdir()
        (directory / ".gitignore").write_text(_CACHE_GITIGNORE, encoding="utf-8")


def _read_replies(request: Request) -> list[str | None]:
    """Return the model's reply to each request in the history file: "" if it failed, and None if it is in progress.

    In that file each line of a message starts with its role, so message text cannot be mistaken for a heading.
    """
    replies: list[str | None] = []
    log = read_text(request.file(_HISTORY_FILE)) or ""
    parts = re.split(r"^(TO LLM|LLM RESPONSE) \S+\n", log, flags=re.M)
    for heading, body in zip(parts[1::2], parts[2::2], strict=True):
        if heading == "TO LLM":
            replies.append(None)
        else:
            replies[-1:] = [re.sub(r"^ASSISTANT ?", "", body, flags=re.M).strip()]
    return replies


def _has_last_request_failed(replies: list[str | None]) -> bool:
    return bool(replies) and replies[-1] == ""
