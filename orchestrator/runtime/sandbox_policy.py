"""Decide which files, hosts and environment variables each command of a sandboxed loop may access."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path

from orchestrator.agents.registry import BUILT_IN_AND_PRESET_NAMES, get_sandbox_requirements
from orchestrator.agents.requirements import ALL_VENDOR_KEYS
from orchestrator.runtime.sandbox_caches import link_agent_caches, prepare_caches
from orchestrator.state import layout
from orchestrator.state.definition import LoopDefinition
from orchestrator.store.events import Listener, Notice
from orchestrator.system.errors import OrchestratorError
from orchestrator.system.git.repo import Repo
from orchestrator.system.process.sandbox.protocol import SandboxError, SandboxPolicy, WrappedCommand
from orchestrator.system.process.sandbox.registry import create_sandbox
from orchestrator.system.process.supervisor import Command
from orchestrator.system.state_home import get_state_directory

_CREDENTIAL_PATHS = (  # Relative to the home directory.
    *(".ssh", ".gnupg", ".netrc", ".git-credentials", ".config/git/credentials", ".password-store", ".pgpass"),
    *(".aws", ".azure", ".config/gcloud", ".kube", ".docker", ".vault-token", ".terraform.d/credentials.tfrc.json"),
    *(".config/gh", ".config/glab-cli", ".config/tea", ".config/hub", ".config/op", ".cache/huggingface/token"),
    *(".npmrc", ".pypirc", ".cargo/credentials", ".cargo/credentials.toml", ".gem/credentials", ".m2/settings.xml"),
    *(".local/share/keyrings", ".mozilla", ".config/google-chrome", ".config/chromium"),
    *(".bash_history", ".zsh_history"),
)
_BLOCKED_VARIABLES = (
    *("SSH_AUTH_SOCK", "DOCKER_HOST", "DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR", "TMUX"),
    *("GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITLAB_TOKEN", "GITEA_TOKEN", "FORGEJO_TOKEN"),
)
_TMP_PATH = re.compile(r"(?<![\w./-])(?:/var)?/tmp/[^\s:;'\"|&<>()]+")
# A path under /tmp in one of these variables is a working directory, and not a script or a tool to mount.
_DIRECTORY_VARIABLES = ("TMPDIR", "TMP", "TEMP", "PWD", "OLDPWD")
_MANAGED_PATHS = (
    *(layout.SKIPS_FILE, layout.PLAN_USAGE_FILE),
    *(
        layout.OVERRIDES_DIRECTORY,
        layout.DECISIONS_DIRECTORY,
        layout.ARCHIVE_DIRECTORY,
        layout.RUN_MODE_FILE,
        layout.APPROVALS_FILE,
        layout.AUDIT_LOG_FILE,
    ),
    *(layout.PLAN_FILE, layout.PLAN_HISTORY_FILE),
)


class SandboxPolicyBuilder:
    """Wraps the commands of `definition`. `key_variables` are the API keys that the config gives to named agents."""

    def __init__(self, repo: Repo, definition: LoopDefinition, key_variables: Iterable[str], emit: Listener) -> None:
        self._sandbox = create_sandbox(has_open_network=definition.has_open_network)
        self._repo = repo
        self._definition = definition
        self._key_patterns = (*ALL_VENDOR_KEYS, *key_variables)
        self._emit = emit
        self._reported_hosts: set[str] = set()
        self._cache_directory = get_state_directory(repo, "cache").resolve()
        self._cache_directory.mkdir(parents=True, exist_ok=True)
        allowed_paths = _resolve_existing(_expand_paths(definition.sandbox_write, repo.root))
        self._cache_variables = prepare_caches(repo, self._cache_directory, allowed_paths)
        agent_requirements = [get_sandbox_requirements(name, os.environ) for name in BUILT_IN_AND_PRESET_NAMES]
        self._secret_paths = [
            *(Path.home() / path for path in _CREDENTIAL_PATHS),
            *(path for requirements in agent_requirements for path in (*requirements.directories, *requirements.files)),
            *(self._cache_directory.parents[1], repo.common_dir / "orchestrator", repo.private_directory),
        ]
        if ssh_socket := os.environ.get("SSH_AUTH_SOCK"):
            self._secret_paths.append(Path(ssh_socket))

    @contextmanager
    def wrap_command(self, command: Command, args: Sequence[str], env: Mapping[str, str]) -> Iterator[WrappedCommand]:
        """Yield the arguments and the environment that run `args` with `env` inside the sandbox."""
        if self._definition.sandboxes_programs_only and not command.access.is_agent_program:
            yield WrappedCommand(args, env)
            return
        link_agent_caches(command.access.writable_paths, self._cache_directory)
        env = self._filter_environment(command, env)
        try:
            with self._sandbox.wrap(args, env, self._build_policy(command, args, env)) as wrapped:
                yield wrapped
        except SandboxError as error:
            hint = "check the paths in `sandbox_write` and `sandbox_hide`, or add `--no-sandbox`."
            raise OrchestratorError(f"the sandbox could not be made: {error}.", hint) from error
        finally:
            _remove_special_files(command.access.exchange_directory)

    def _filter_environment(self, command: Command, env: Mapping[str, str]) -> dict[str, str]:
        def is_blocked(name: str) -> bool:
            is_unneeded_key = _matches_any(name, self._key_patterns) and not _matches_any(
                name, command.access.variable_globs
            )
            return name not in command.env and (is_unneeded_key or name in _BLOCKED_VARIABLES)

        variables = {name: value for name, value in env.items() if not is_blocked(name)}
        return variables | self._cache_variables

    def _build_policy(self, command: Command, args: Sequence[str], env: Mapping[str, str]) -> SandboxPolicy:
        repo, access, definition = self._repo, command.access, self._definition
        root = access.worktree_root or command.cwd

        writable = [self._cache_directory]
        if access.exchange_directory:
            writable.append(access.exchange_directory)
        writable += [*access.writable_paths, *_expand_paths(definition.sandbox_write, root)]
        if not access.read_only:
            # A mount point cannot be renamed. Renaming these two would expose the read-only files inside them.
            writable += [root, root / "plan", root / layout.PLAN_DIRECTORY]
        writable = _resolve_existing(writable)

        user_hidden = _resolve_existing(_expand_paths(definition.sandbox_hide, root, repo.root, *repo.source_roots))
        granted = [*writable, *_resolve_existing(access.readable_paths)]
        hidden = [path for path in _resolve_existing(self._secret_paths) if path not in granted]
        if not access.can_read_hidden:
            hidden += user_hidden

        variable_values = (value for name, value in env.items() if name not in _DIRECTORY_VARIABLES)
        tmp_paths = _resolve_existing(_find_tmp_paths([*args, *variable_values]))
        # The `.git` of an isolated checkout is the agent's own copy, so it stays writable.
        is_agent_repository = repo.is_isolated and root == repo.root
        git_directories = [repo.common_dir] if is_agent_repository else [root / ".git", repo.common_dir]
        visible = _resolve_existing([root, repo.root, *repo.source_roots, *git_directories, *user_hidden])
        visible += [path for path in tmp_paths if not _is_under(path, [*hidden, *writable])]
        read_only = [path for path in visible if path not in writable]

        managed_files = [root / path for path in (*_MANAGED_PATHS, *layout.list_state_paths(root))]
        protected = [*managed_files, repo.common_dir / "config", repo.common_dir / "hooks", *access.readable_paths]
        read_only += [path for path in _resolve_existing(protected) if not _is_under(path, user_hidden)]

        is_network_open = definition.has_open_network or "all" in definition.sandbox_network
        hosts = None if is_network_open else (*access.hosts, *definition.sandbox_network)
        return SandboxPolicy(
            command.cwd,
            tuple(writable),
            tuple(read_only),
            tuple(hidden),
            hosts,
            access.published_port,
            self._report_denied_host,
            can_update_keychain=access.is_agent_program,
        )

    def _report_denied_host(self, host: str) -> None:
        if host not in self._reported_hosts:
            self._reported_hosts.add(host)
            self._emit(Notice(f"The sandbox refused {host}. To allow it, add `--sandbox-network {host}`."))


def _expand_paths(entries: Sequence[str], *roots: Path) -> list[Path]:
    """Expand `~` and `*` in a setting's `entries`. A relative entry is resolved against each of `roots`."""
    paths = {root / Path(entry).expanduser() for entry in entries for root in roots}
    patterns = (str(path.relative_to("/")) for path in paths if "*" in str(path))
    return [*paths, *(match for pattern in patterns for match in Path("/").glob(pattern))]


def _find_tmp_paths(texts: Iterable[str]) -> Iterator[Path]:
    """Yield what must be mounted for the scripts and tools that `texts` name, since the sandbox has a private /tmp."""
    for path in {Path(match) for text in texts for match in _TMP_PATH.findall(text)}:
        uses_siblings = path.name == "bin" or not path.is_dir()
        if uses_siblings and path.parent.name != "tmp" and _resolve_existing([path]):
            yield path.parent
        else:
            yield path


def _resolve_existing(paths: Iterable[Path]) -> list[Path]:
    return [path.resolve() for path in paths if os.access(path, os.F_OK)]


def _is_under(path: Path, directories: Iterable[Path]) -> bool:
    return any(map(path.is_relative_to, directories))


def _matches_any(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def _remove_special_files(directory: Path | None) -> None:
    """Remove symlinks and pipes. The files are read outside the sandbox, where a link could point to anything."""
    if directory is None or not directory.is_dir():
        return
    for entry in directory.iterdir():
        if entry.is_symlink() or not (entry.is_file() or entry.is_dir()):
            entry.unlink()
