"""Keep new secrets, very large files and dependencies out of commits. They stay on disk, uncommitted."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from orchestrator.state.records import format_paths, truncate_paths
from orchestrator.system import globs
from orchestrator.system.git.repo import Repo
from orchestrator.system.git.snapshot import Snapshot
from orchestrator.system.secrets import SecretMasker
from orchestrator.workspace.inventory import FileInventory

MAX_FILE_MEGABYTES = 50  # GitHub warns at this size, and rejects a push at twice this size.
_MAX_FILE_BYTES = MAX_FILE_MEGABYTES * 1_000_000
_MAX_SCANNED_BYTES = 5_000_000
_SECRET_FILE_GLOBS = (
    *(".env", ".env.*", "*.env", ".netrc", ".pypirc", ".git-credentials", "*.p12", "*.pfx", "*.keystore", "*.tfstate"),
    *("!*.example", "!*.sample", "!*.template", "!*.dist", "!*.defaults", "!example.env", "!sample.env"),
)
_OVERRIDE_HINT = "To commit it, name it in `--allow-commit`."


@dataclass(frozen=True)
class CommitFilter:
    """Decides which changed files may be committed."""

    repo: Repo
    inventory: FileInventory
    secrets: SecretMasker

    def list_uncommitted_work(self, snapshot: Snapshot, changed_paths: Iterable[str]) -> set[str]:
        """Return the work among `changed_paths` that is uncommitted in `snapshot`.

        Previously excluded paths are included, because the file or `--allow-commit` may have changed.
        """
        return snapshot.filter_pending(
            self.inventory.exclude_generated({*changed_paths, *self.inventory.excluded_paths})
        )

    def select_committable(self, snapshot: Snapshot, changed_paths: Iterable[str]) -> set[str]:
        """Return the result of `list_uncommitted_work` without the paths that must not be committed."""
        work_paths = self.list_uncommitted_work(snapshot, changed_paths)
        return work_paths - self.find_exclusions(work_paths).keys()

    def find_exclusions(self, paths: Iterable[str], commit: str = "HEAD") -> dict[str, str]:
        """Map each of `paths` that must not be committed to the reason. Content already in `commit` is accepted."""
        candidates = (path for path in paths if not self.inventory.is_allowed(path))
        reasons = {path: self._find_exclusion_reason(path, commit) for path in candidates}
        return {path: reason for path, reason in reasons.items() if reason}

    def describe_exclusions(self, snapshot: Snapshot, changed_paths: Iterable[str]) -> Iterator[str]:
        """Yield a notice for each group of `changed_paths` that is not committed."""
        pending_paths = snapshot.filter_pending(changed_paths)
        for directory in truncate_paths(set(self.inventory.find_dependencies(pending_paths).values())):
            yield f"Not committed, because it holds dependencies: {directory}. {_OVERRIDE_HINT}"
        exclusions = self.find_exclusions(self.inventory.exclude_generated(pending_paths))
        for reason in sorted(set(exclusions.values())):
            paths = [path for path in exclusions if exclusions[path] == reason]
            yield f"Not committed, because {reason}: {format_paths(paths)}. {_OVERRIDE_HINT}"

    def _find_exclusion_reason(self, path: str, commit: str) -> str | None:
        if self.inventory.is_initially_ignored(path) and self.repo.git.resolve_object(f"{commit}:{path}") is None:
            return "git ignored it when the loop started"
        file = self.repo.root / path
        if file.is_symlink() or self.repo.filters.get_attributes(path).get("filter") in ("lfs", "git-crypt"):
            return None
        has_secret_name = globs.matches_any(path, _SECRET_FILE_GLOBS) and not globs.matches_any(
            path, ("*.env/", ".env.*/")
        )
        if has_secret_name and self.repo.git.resolve_object(f"{commit}:{path}") is None:
            return "such files hold secrets"
        size = file.stat().st_size if file.is_file() else 0
        if size > _MAX_FILE_BYTES and len(self.repo.read_committed_file(commit, path) or b"") <= _MAX_FILE_BYTES:
            return f"it is over {MAX_FILE_MEGABYTES} MB"
        if 0 < size <= _MAX_SCANNED_BYTES and self._has_new_secret(path, commit):
            return "it holds a key or a token"
        return None

    def _has_new_secret(self, path: str, commit: str) -> bool:
        current_secrets = self._find_secrets(self.repo.read_disk_file(path))
        return bool(
            current_secrets and current_secrets - self._find_secrets(self.repo.read_committed_file(commit, path))
        )

    def _find_secrets(self, content: bytes | None) -> set[str]:
        return self.secrets.find_secrets((content or b"").decode(errors="replace"))
