"""Derive a loop's name from its goal, and recover the name that it was started under, which is its toggle's key.

The second loop named `lint` has the id `lint-2`, but the user can also name a loop `issue-12`. An id that ends in a
number is therefore ambiguous, and such a loop stores its name.
"""

import hashlib
import os
import re
from collections.abc import Collection

from orchestrator.state.definition import LoopContext, LoopDefinition
from orchestrator.store.catalog import LoopCatalog
from orchestrator.store.locations import StateFileLocation
from orchestrator.system.git.repo import Repo
from orchestrator.system.secrets import SecretMasker
from orchestrator.system.text import make_slug

_NUMBERED_ID = re.compile(r"(.+)-\d+")


def derive_loop_name(repo: Repo, goal: str | None, directory: str | None, configured_names: Collection[str]) -> str:
    """Return the slug of `goal`. Append a digest if the slug omits words of `goal`, or names an unrelated loop."""
    slug = make_slug(goal) if goal else "validate"
    if not (goal or directory) or slug in configured_names:
        return slug
    digest = hashlib.sha256(f"{goal or ''}\0{directory or ''}".encode(errors="replace")).hexdigest()[:6]
    unique_name = f"{slug}-{digest}"
    catalog = LoopCatalog(repo)
    _, location = catalog.find_current_loop(unique_name)
    if location:
        return unique_name
    _, location = catalog.find_current_loop(slug)
    state = location.read_committed_state() if location else None
    if state:
        return slug if _is_same_request(state.definition, goal, directory) else unique_name
    return unique_name if goal and _is_slug_lossy(goal) else slug


def _is_same_request(definition: LoopDefinition, goal: str | None, directory: str | None) -> bool:
    secrets = SecretMasker(os.environ, definition.secrets)
    return (not goal or secrets.is_same_user_text(goal, definition.goal)) and directory in (None, definition.dir)


def _is_slug_lossy(goal: str) -> bool:
    """Return whether the slug omits words of `goal`, because of the length limit or a non-Latin script."""
    if not re.search(r"[A-Za-z0-9]", goal):
        return False
    alphanumeric_count = len(re.findall(r"[^\W_]", goal))
    return alphanumeric_count > len(make_slug(goal).replace("-", ""))


def build_name_context(loop_id: str, name: str) -> LoopContext:
    """Return the context that stores `name`, if `loop_id` ends in a number."""
    return LoopContext(name=name if _NUMBERED_ID.fullmatch(loop_id) else None)


def get_original_name(repo: Repo, location: StateFileLocation) -> str:
    """Return the name under which the loop at `location` was started."""
    match = _NUMBERED_ID.fullmatch(location.id)
    if not match:
        return location.id
    state = location.read_committed_state()
    if state and state.definition.context.name:
        return state.definition.context.name
    # Release 0.1.0 stored no name, so use the name under which `run` would resume this loop.
    base_name = match[1]
    current_id, _ = LoopCatalog(repo).find_current_loop(base_name, include_remote=True)
    return base_name if current_id == location.id else location.id
