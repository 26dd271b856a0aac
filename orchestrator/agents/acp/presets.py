"""The agent programs that `--agent` accepts by name, and that run over ACP."""

import shutil
from typing import NamedTuple

PREFIX = "acp:"


class Preset(NamedTuple):
    program: str
    args: tuple[str, ...]
    install: str
    home_directories: tuple[str, ...]  # Relative to the user's home. The agent must be able to write them in a sandbox.
    hosts: tuple[str, ...]
    model_variable: str = ""  # Selects the model, for a program with no `--model` option.

    @property
    def is_installed(self) -> bool:
        return shutil.which(self.program) is not None


PRESETS = {
    "copilot": Preset(
        "copilot",
        ("--acp", "--stdio"),
        "npm install -g @github/copilot",
        (".copilot", ".cache/copilot"),
        ("api.github.com", "*.githubcopilot.com"),
    ),
    "cursor": Preset(
        "cursor-agent",
        ("acp",),
        "curl https://cursor.com/install -fsS | bash",
        (".cursor", ".config/cursor"),
        ("*.cursor.sh", "cursor.com"),
    ),
    "goose": Preset(
        "goose",
        ("acp",),
        "brew install block-goose-cli",
        (".config/goose", ".local/share/goose", ".local/state/goose"),
        (),
        model_variable="GOOSE_MODEL",
    ),
    "qwen": Preset(
        "qwen",
        ("--acp",),
        "npm install -g @qwen-code/qwen-code",
        (".qwen",),
        ("*.qwen.ai", "dashscope.aliyuncs.com", "dashscope-intl.aliyuncs.com"),
    ),
}
