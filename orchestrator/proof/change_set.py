"""The two git trees that a proof compares, and the mixed trees that it derives from them."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from orchestrator.checks.change import Change
from orchestrator.checks.entry_points import EntryPoints
from orchestrator.checks.file_categories import FileCategory, FileClassifier
from orchestrator.ratchet.baseline import Baseline
from orchestrator.ratchet.engine import is_append_only
from orchestrator.ratchet.suites.inline_tests import RustItems, combine_rust_items, split_rust_items
from orchestrator.state.layout import APPROVALS_FILE, is_managed_path
from orchestrator.system import globs
from orchestrator.system.files import decode_text
from orchestrator.system.git.repo import Repo
from orchestrator.system.git.trees import list_tree_entries, open_tree_builder


@dataclass(frozen=True)
class AllowedEdits:
    """The changes to the test baseline that the user has permitted."""

    globs: tuple[str, ...] = ()  # From `--allow-edit`.
    approved_paths: frozenset[str] = frozenset()  # Approved with their current content.
    # For each path that was approved earlier, the commit with the approved content. It replaces the base version.
    approved_revisions: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class ChangeSet:
    """A change from `base_tree` to `head_tree`, with its files categorized. It needs no checkout.

    Each set of paths holds only files that changed. A Rust file with inline tests can be both test and source.
    """

    repo: Repo
    base_tree: str
    head_tree: str  # The tree to verify: the committed work, with the user's uncommitted tests.
    working_tree: str  # `head_tree` with the user's uncommitted source too.
    changes: tuple[Change, ...]  # From `base_tree` to `working_tree`.
    entry_points: EntryPoints  # What the check executes, in either tree.

    source_paths: frozenset[str]
    test_paths: frozenset[str]
    infrastructure_paths: frozenset[str]
    uncommitted_source_paths: frozenset[str]
    uncommitted_test_paths: frozenset[str]

    allowed_edits: AllowedEdits
    editable_paths: frozenset[str]  # The test baseline files that `AllowedEdits` covers.
    pinned_paths: frozenset[str]  # The test baseline files whose base version must still pass.
    rust_modules: Mapping[
        str, tuple[RustItems, RustItems]
    ]  # The base and head version, each split into source and tests.

    @property
    def test_baseline_paths(self) -> frozenset[str]:
        return self.test_paths | self.infrastructure_paths

    def build_tree_with_base_tests(self) -> str:
        """Return a tree with the new source, and the base or approved version of `pinned_paths`."""
        approved_revisions = self.allowed_edits.approved_revisions
        revisions = {path: approved_revisions.get(path, self.base_tree) for path in self.pinned_paths}
        contents = {
            path: combine_rust_items(head, base)
            for path, (base, head) in self.rust_modules.items()
            if path in self.pinned_paths
        }
        return overlay_tree(self.repo, self.head_tree, revisions, contents)

    def build_tree_with_contents(self, contents: Mapping[str, bytes]) -> str:
        """Return `head_tree` with `contents` written, by path."""
        return overlay_tree(self.repo, self.head_tree, {}, contents)

    def build_tree_with_base_source(self) -> str:
        """Return a tree with the base source and the new test baseline."""
        contents = {}
        if not self.test_paths.isdisjoint(self.rust_modules):
            contents = {
                path: combine_rust_items(base, head, include_modules=True)
                for path, (base, head) in self.rust_modules.items()
            }
        return overlay_tree(self.repo, self.working_tree, dict.fromkeys(self.source_paths, self.base_tree), contents)


def _exclude_managed_files(paths: Iterable[str]) -> set[str]:
    return {path for path in paths if not is_managed_path(path)}


def build_change_set(
    repo: Repo,
    base_tree: str,
    working_tree: str,
    commands: Sequence[str],
    *,
    allowed_edits: AllowedEdits | None = None,
    uncommitted_paths: Collection[str] = (),
    select_work: Callable[[Iterable[str]], set[str]] = _exclude_managed_files,
) -> ChangeSet:
    """Categorize the change from `base_tree` to `working_tree`, as the check `commands` see it.

    `uncommitted_paths` are the files in which `working_tree` has the user's uncommitted version, and not that of
    HEAD. `select_work` filters the changed paths, dropping those that are not part of the work.
    """
    allowed_edits = allowed_edits or AllowedEdits()
    classifier = FileClassifier(repo, commands, base_tree, working_tree)

    uncommitted_categories = classifier.classify_changes(_read_changes(repo, "HEAD", working_tree, uncommitted_paths))
    uncommitted_source_paths = _select_paths(uncommitted_categories, FileCategory.SOURCE)

    changed_paths = select_work(repo.list_changed_paths(base_tree, working_tree))
    changes = _read_changes(repo, base_tree, working_tree, changed_paths)
    categories = classifier.classify_changes(changes)
    source_paths = _select_paths(categories, FileCategory.SOURCE)
    test_paths = _select_paths(categories, FileCategory.TEST)
    infrastructure_paths = _select_paths(categories, FileCategory.INFRASTRUCTURE)

    rust_modules = _split_rust_modules(change for change in changes if change.path in source_paths)
    test_paths |= {path for path, (base, head) in rust_modules.items() if base.tests != head.tests}
    source_paths -= {path for path, (base, head) in rust_modules.items() if base.source == head.source}

    test_baseline_paths = test_paths | infrastructure_paths
    editable_paths = frozenset(
        path
        for path in test_baseline_paths
        if path in allowed_edits.approved_paths or globs.matches_any(path, allowed_edits.globs)
    )
    pinned_paths = test_baseline_paths - editable_paths
    if editable_paths:  # An edited test may import a new helper, so new test files stay in place.
        pinned_paths -= test_paths.intersection(change.path for change in changes if change.before is None)

    return ChangeSet(
        repo=repo,
        base_tree=base_tree,
        head_tree=overlay_tree(repo, working_tree, dict.fromkeys(uncommitted_source_paths, "HEAD")),
        working_tree=working_tree,
        changes=changes,
        entry_points=classifier.entry_points,
        source_paths=source_paths,
        test_paths=test_paths,
        infrastructure_paths=infrastructure_paths,
        uncommitted_source_paths=uncommitted_source_paths,
        uncommitted_test_paths=frozenset(uncommitted_paths) - uncommitted_source_paths,
        allowed_edits=allowed_edits,
        editable_paths=editable_paths,
        pinned_paths=pinned_paths,
        rust_modules=rust_modules,
    )


def get_allowed_edits(baseline: Baseline, allow_edit: Sequence[str] = ()) -> AllowedEdits:
    """Return the edits that the approvals of `baseline` and the `allow_edit` globs permit."""
    revisions = {path: commit for path, commit in baseline.overrides.items() if path in baseline.approved_paths}
    return AllowedEdits(tuple(allow_edit), frozenset(baseline.approved_paths), revisions)


def write_baseline_tree(repo: Repo, baseline: Baseline) -> str:
    """Return the tree of `baseline` before any approval, without loop records."""
    original = baseline.copy_without_approvals()
    assert original.commit is not None
    with open_tree_builder(repo, original.commit) as builder:
        for revision, paths in _group_by_revision(original.overrides).items():
            builder.copy_from_tree(paths, revision)
        builder.remove_paths(_list_record_files(repo, original.commit))
        return builder.write_tree()


def write_working_tree(repo: Repo, paths: Collection[str]) -> str:
    """Return the tree of HEAD with `paths` as they are on disk, without loop records."""
    with open_tree_builder(repo, "HEAD") as builder:
        builder.copy_from_disk(paths)
        builder.remove_paths(_list_record_files(repo, "HEAD"))
        return builder.write_tree()


def _list_record_files(repo: Repo, commit: str) -> list[str]:
    """Return the loop records in `commit`. They are not work, and a format check could reject them."""
    paths = list_tree_entries(repo, commit, directory="plan")
    return [path for path in paths if is_append_only(path) or path == APPROVALS_FILE]


def overlay_tree(
    repo: Repo, tree: str, revisions: Mapping[str, str], contents: Mapping[str, bytes] | None = None
) -> str:
    """Return `tree` with each path of `revisions` taken from that revision, and then `contents` written."""
    if not revisions and not contents:
        return tree
    with open_tree_builder(repo, tree) as builder:
        for revision, paths in _group_by_revision(revisions).items():
            builder.copy_from_tree(paths, revision)
        for path, content in (contents or {}).items():
            builder.add_file(path, content)
        return builder.write_tree()


def _group_by_revision(revisions: Mapping[str, str]) -> dict[str, list[str]]:
    paths_by_revision = defaultdict(list)
    for path, revision in revisions.items():
        paths_by_revision[revision].append(path)
    return paths_by_revision


def _read_changes(repo: Repo, old_tree: str, new_tree: str, paths: Iterable[str]) -> tuple[Change, ...]:
    return tuple(
        Change(path, repo.read_committed_file(old_tree, path), repo.read_committed_file(new_tree, path))
        for path in sorted(paths)
    )


def _select_paths(categories: Mapping[str, FileCategory], category: FileCategory) -> frozenset[str]:
    return frozenset(path for path in categories if categories[path] is category)


def _split_rust_modules(changes: Iterable[Change]) -> dict[str, tuple[RustItems, RustItems]]:
    return {
        path: (split_rust_items(decode_text(before or b"")), split_rust_items(decode_text(after or b"")))
        for path, before, after in changes
        if path.endswith(".rs")
    }
