"""The paths, hosts and API keys that an agent requires inside a sandbox."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from orchestrator.system.files import read_text
from orchestrator.system.process.sandbox import hosts

# Maps a glob for each vendor's environment variables to the host that its API key is for.
VENDOR_HOSTS = {
    "ANTHROPIC_*": "api.anthropic.com",
    "CLAUDE_CODE_*": "api.anthropic.com",
    "OPENAI_*": "api.openai.com",
    "CODEX_*": "api.openai.com",
    "GEMINI_*": "generativelanguage.googleapis.com",
    "GOOGLE_GEMINI_*": "generativelanguage.googleapis.com",
    "GOOGLE_API_KEY": "generativelanguage.googleapis.com",
    "OPENROUTER_*": "openrouter.ai",
    "DEEPSEEK_*": "api.deepseek.com",
    "GROQ_*": "api.groq.com",
    "MISTRAL_*": "api.mistral.ai",
    "XAI_*": "api.x.ai",
    "AZURE_OPENAI_*": "",
    "AZURE_API_*": "",
    "OLLAMA_*": "",
    "LM_STUDIO_*": "",
    "AIDER_*": "",
    "OPENCODE_*": "",
}
ALL_VENDOR_KEYS = tuple(VENDOR_HOSTS)

_SERVER_VARIABLE = re.compile(r".*_(BASE_URL|API_BASE|ENDPOINT|HOST)")
_SERVER_SETTING = re.compile(r"""(?im)^[^#\n]*?(?:base_?url|api[-_]base)["']?\s*[:=]\s*["']?(https?://[^\s"',]+)""")


@dataclass(frozen=True)
class SandboxRequirements:
    # Writable. They hold the agent's credentials, so they are hidden from other commands.
    directories: tuple[Path, ...] = ()
    files: tuple[Path, ...] = ()  # Writable and hidden, like the directories.
    settings_files: tuple[Path, ...] = ()  # Read-only. They may configure a server, which is then allowed.
    cloud_credentials: tuple[Path, ...] = ()  # Read-only, and hidden from other commands.
    hosts: tuple[str, ...] = ()
    keys: tuple[str, ...] = ()  # Keys of `VENDOR_HOSTS`.

    def collect_hosts(self, env: Mapping[str, str]) -> tuple[str, ...]:
        """Return `hosts`, the host of each vendor that has a key in `env`, and any custom server that is configured."""
        variables = [(glob, name) for glob in self.keys for name in env if fnmatchcase(name, glob)]
        vendor_hosts = [VENDOR_HOSTS[glob] for glob, name in variables if name.endswith(("_KEY", "_TOKEN"))]
        custom_servers = [env[name] for _, name in variables if _SERVER_VARIABLE.fullmatch(name)]
        texts = [*(read_text(file) or "" for file in self.settings_files), *(env[name] for _, name in variables)]
        custom_servers += [url for text in texts for url in _SERVER_SETTING.findall(text)]
        return tuple(dict.fromkeys(filter_valid_hosts([*self.hosts, *vendor_hosts, *custom_servers])))


def filter_valid_hosts(entries: list[str]) -> Iterator[str]:
    for entry in entries:
        with suppress(ValueError):
            hosts.parse_entry(entry)
            yield entry


def list_cloud_credentials(*, uses_aws: bool = False, uses_google_cloud: bool = False) -> tuple[Path, ...]:
    """List the credential directories of the clouds through which an agent is configured to reach its model."""
    is_used_by_directory = {".aws": uses_aws, ".config/gcloud": uses_google_cloud}
    return tuple(Path.home() / directory for directory, is_used in is_used_by_directory.items() if is_used)


def resolve_config_directory(env: Mapping[str, str], variable: str, default: str) -> Path:
    """Return the directory in `env[variable]`, or else `default` relative to the user's home directory."""
    return Path(env.get(variable) or Path.home() / default)
