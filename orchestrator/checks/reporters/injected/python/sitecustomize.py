"""Enable result reporting when a test runner is imported. The overhead for other programs is negligible."""

from __future__ import annotations

import os
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec

INJECTED_DIRECTORY = __file__.rpartition(os.sep)[0]
INJECTED_MODULES = ("orchestrator_pytest", "orchestrator_reporting", "orchestrator_unittest")


class ImportWatcher:
    """A meta path finder that detects test runners.

    It also finds the injected modules, so that `sys.path` stays as the project expects it.
    """

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name == "_pytest":
            import_module("orchestrator_reporting").enable_pytest_plugin()
        elif name == "unittest.main":
            import_module("orchestrator_unittest")
        return PathFinder.find_spec(name, [INJECTED_DIRECTORY]) if name in INJECTED_MODULES else None


def load_next_sitecustomize(directories: list[str]) -> None:
    """Run the `sitecustomize` in `directories` that this module shadows, if there is one."""
    spec = PathFinder.find_spec("sitecustomize", directories)
    if spec is not None and spec.loader is not None:
        spec.loader.exec_module(module_from_spec(spec))


if __name__ == "sitecustomize":
    index = sys.path.index(INJECTED_DIRECTORY)
    del sys.path[index]
    sys.meta_path.insert(0, ImportWatcher)
    load_next_sitecustomize(sys.path[index:])
