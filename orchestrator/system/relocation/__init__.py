"""Running a command in one checkout when the command, the environment or an install refers to another."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

_SITECUSTOMIZE_DIRECTORY = Path(__file__).with_name("python")
_UNTRANSLATED_VARIABLES = ("HOME", "PWD", "OLDPWD")


@dataclass(frozen=True)
class Relocation:
    """The redirection of paths from the checkouts `origins` to the checkout `root`."""

    root: Path
    origins: tuple[Path, ...] = ()

    def translate_paths(self, text: str) -> str:
        """Rewrite each path under `origins` in `text` to the same path under `root`, if that exists."""

        def relocate_match(match: re.Match[str]) -> str:
            path = f"{self.root}{match[1]}"
            return path if os.path.lexists(path) else match[0]

        for origin in self.origins:
            text = re.sub(rf"(?<![\w/.-]){re.escape(str(origin))}((?:/[^\s:;'\"]*)?)(?![\w.-])", relocate_match, text)
        return text

    def build_environment(self, inherited: Mapping[str, str]) -> dict[str, str]:
        """Return the environment variables to set on top of `inherited`."""
        if not self.origins:
            return {}
        translated = {
            name: self.translate_paths(value)
            for name, value in inherited.items()
            if name not in _UNTRANSLATED_VARIABLES
        }
        python_path = [str(_SITECUSTOMIZE_DIRECTORY), translated.get("PYTHONPATH")]
        return {
            **{name: value for name, value in translated.items() if value != inherited[name]},
            "PYTHONPATH": os.pathsep.join(filter(None, python_path)),
            "ORCHESTRATOR_CHECKOUTS": "\n".join(map(str, (self.root, *self.origins))),
        }
