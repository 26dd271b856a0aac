"""A benchmark environment that is isolated from the developer's git configuration and environment variables."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

GIT_CONFIG = "[user]\nname = Bench\nemail = bench@example.invalid\n[init]\ndefaultBranch = main\n"


@contextmanager
def isolate_environment() -> Iterator[Path]:
    """Replace `os.environ` with a minimal environment, and yield its temporary home directory."""
    with TemporaryDirectory(prefix="orchestrator-bench-") as home:
        Path(home, ".gitconfig").write_text(GIT_CONFIG)
        environment = {
            "HOME": home,
            "TMPDIR": home,
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "LANG": "C.UTF-8",
            "GIT_CONFIG_NOSYSTEM": "1",
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",  # Development plugins would inflate both timings.
        }
        with patch.dict(os.environ, environment, clear=True):
            yield Path(home)
