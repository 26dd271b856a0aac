"""Make an editable install load the checkout under test, and not the one that it was installed from."""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec, spec_from_file_location

ROOT, *ORIGINS = os.environ.get("ORCHESTRATOR_CHECKOUTS", "").split("\n")


def is_inside(path: str, directory: str) -> bool:
    return (path + os.sep).startswith(directory + os.sep)


def relocate_path(path: str) -> str:
    """Map a source `path` into the checkout under test. Python itself and its installed packages are not mapped."""
    real_path = os.path.realpath(path)
    prefixes = map(os.path.realpath, (sys.prefix, sys.base_prefix))
    for origin in ORIGINS:
        if is_inside(real_path, origin) and not is_inside(real_path, ROOT):
            is_installed = any(is_inside(real_path, prefix) and is_inside(prefix, origin) for prefix in prefixes)
            return path if is_installed else ROOT + real_path[len(origin) :]
    return path


def relocate_if_exists(directory: str) -> str:
    return relocate_path(directory) if os.access(relocate_path(directory), os.F_OK) else directory


class EditableFinder:
    """Relocates the specs of later finders, because some editable installs map packages with a custom finder."""

    @classmethod
    def find_spec(cls, name: str, path: list[str] | None = None, target: None = None) -> ModuleSpec | None:
        later_finders = sys.meta_path[sys.meta_path.index(cls) + 1 :]  # type: ignore[arg-type]
        specs = (finder.find_spec(name, path, target) for finder in later_finders if hasattr(finder, "find_spec"))
        spec = next(filter(None, specs), None)
        if spec is None or not spec.origin or not spec.has_location or relocate_path(spec.origin) == spec.origin:
            return spec
        if not os.access(relocate_path(spec.origin), os.F_OK):
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        return spec_from_file_location(name, relocate_path(spec.origin))


def load_next_sitecustomize(directories: list[str]) -> None:
    spec = PathFinder.find_spec("sitecustomize", directories)
    if spec is not None and spec.loader is not None:
        spec.loader.exec_module(module_from_spec(spec))


if __name__ == "sitecustomize":
    path_index = sys.path.index(__file__.rpartition(os.sep)[0])
    del sys.path[path_index]
    sys.path[:] = map(relocate_if_exists, sys.path)
    sys.meta_path.insert(sys.meta_path.index(PathFinder) + 1, EditableFinder)  # type: ignore[arg-type]
    load_next_sitecustomize(sys.path[path_index:])
