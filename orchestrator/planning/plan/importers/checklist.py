"""Import of a markdown checklist."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from textwrap import dedent

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from orchestrator.planning.plan.importers.stages import get_unfinished_ids
from orchestrator.planning.plan.model import MAX_GROUP_DEPTH, Group, Plan, Task, list_group_chain
from orchestrator.planning.plan.naming import IdAllocator
from orchestrator.system.errors import OrchestratorError

_CHECKBOX_PATTERN = re.compile(r"\[\s*([^\w\s]\ufe0f?|[xX]?)\s*\](?![(\[:])\s*")
_CHECK_MARKS = ("x", "X", "✓", "✔", "✅")
_FRONT_MATTER_PATTERN = re.compile(r"\A---\n\w+:.*?\n---\n", re.S)
_UNSPACED_BULLET_PATTERN = re.compile(r"^( *[-*+])(?=\[[ xX]?\] )", re.M)


@dataclass(frozen=True)
class _Scope:
    """The file, a section or a list item. Its non-task text is added to the description of every task within it."""

    parent: "_Scope | None" = None
    group_id: str | None = None
    heading_tag: str = ""  # The HTML tag of a section's heading, such as `h2`.
    notes: list[str] = field(default_factory=list)

    def build_description(self) -> str:
        inherited_text = self.parent.build_description() if self.parent else ""
        return "\n\n".join([*self.notes, inherited_text]).strip()


class ChecklistParser:
    """A converter from markdown to a plan.

    The items of a bulleted list run in parallel. Numbered items, and consecutive lists, run sequentially.
    """

    def __init__(self, text: str, display_name: str) -> None:
        # Blank lines replace the front matter, so that line numbers stay correct.
        text = _FRONT_MATTER_PATTERN.sub(lambda match: "\n" * match[0].count("\n"), text)
        text = _UNSPACED_BULLET_PATTERN.sub(r"\1 ", text)
        tokens = MarkdownIt("commonmark", {"maxNesting": 100}).parse(dedent(text))
        self._display_name = display_name
        self._lines = text.expandtabs(4).split("\n")
        self._blocks = SyntaxTreeNode(tokens).children
        self._id_allocator = IdAllocator()
        self._tasks: list[tuple[Task, _Scope]] = []
        self._groups: dict[str, Group] = {}

    def build_plan(self) -> Plan:
        """Return the plan, with the title as its goal. Raise OrchestratorError if there is no task."""
        title = self._find_title()
        scope = _Scope()
        dependencies: tuple[str, ...] = ()
        for block in self._blocks:
            if block.type != "heading":
                dependencies = self._visit_blocks([block], scope, dependencies)
            elif block is not title:
                while scope.parent and scope.heading_tag >= block.tag:
                    scope = scope.parent
                scope = _Scope(scope, self._add_group(_get_inline_text(block), scope.group_id), block.tag)
        if not self._tasks:
            message = f"{self._display_name}, line 1: there is no checklist."
            raise OrchestratorError(message, "write each task as `- [ ] task`.")
        tasks = tuple(task.model_copy(update={"description": scope.build_description()}) for task, scope in self._tasks)
        used_group_ids = {group_id for task in tasks for group_id in list_group_chain(self._groups, task.group)}
        groups = tuple(self._groups[group_id] for group_id in used_group_ids)
        goal = _get_inline_text(title) if title else ""
        return Plan(goal=goal, tasks=tasks, groups=groups)

    def _find_title(self) -> SyntaxTreeNode | None:
        """Return the first heading if it precedes every task and has a higher level than every other heading."""
        headings = [block for block in self._blocks if block.type == "heading"]
        if not headings:
            return None
        first_heading, *other_headings = headings
        preamble = takewhile(lambda block: not _contains_checkbox(block), self._blocks)
        if first_heading in preamble and all(heading.tag > first_heading.tag for heading in other_headings):
            return first_heading
        return None

    def _visit_blocks(
        self, blocks: Sequence[SyntaxTreeNode], scope: _Scope, dependencies: tuple[str, ...]
    ) -> tuple[str, ...]:
        """Add the tasks in `blocks`, which depend on `dependencies`, and return the dependencies of the next block."""
        for block in blocks:
            if not _contains_checkbox(block):
                if block.type not in ("hr", "html_block"):
                    scope.notes.append(self._get_source_text(block))
            elif block.type == "bullet_list":
                final_ids: list[str] = []
                for item in block.children:
                    final_ids += self._visit_blocks([item], scope, dependencies)
                dependencies = tuple(task_id for task_id in final_ids if task_id not in dependencies) or dependencies
            elif block.type == "list_item":
                dependencies = self._visit_item(block, scope, dependencies)
            else:
                dependencies = self._visit_blocks(block.children, scope, dependencies)
        return dependencies

    def _visit_item(self, item: SyntaxTreeNode, scope: _Scope, dependencies: tuple[str, ...]) -> tuple[str, ...]:
        """Add `item` as a task, or as a group if it contains tasks, and return the dependencies of the next item."""
        checkbox = _match_checkbox(item)
        text = _get_inline_text(item.children[0])
        name = text[checkbox.end() :] if checkbox else text
        body = item.children[1:] if text else item.children
        if checkbox is None or any(map(_contains_checkbox, body)):
            return self._visit_blocks(body, _Scope(scope, self._add_group(name, scope.group_id)), dependencies)
        if not name:
            line_number = item.map[0] + 1 if item.map else 1
            message = f"{self._display_name}, line {line_number}: this checkbox has no text."
            raise OrchestratorError(message, "name the task, or remove it.")
        is_done = checkbox[1].startswith(_CHECK_MARKS)
        task = Task(
            id=self._id_allocator.allocate_id(name),
            name=name,
            dependencies=() if is_done else dependencies,
            group=scope.group_id,
            done=is_done,
        )
        notes = [self._get_source_text(block) for block in body]
        self._tasks.append((task, _Scope(scope, notes=notes)))
        return get_unfinished_ids([task]) or dependencies

    def _add_group(self, name: str, parent_id: str | None) -> str | None:
        """Add a group and return its id. Return `parent_id` if `name` is empty or MAX_GROUP_DEPTH is reached."""
        if not name or len(list_group_chain(self._groups, parent_id)) == MAX_GROUP_DEPTH:
            return parent_id
        group = Group(id=self._id_allocator.allocate_id(name), name=name, parent=parent_id)
        self._groups[group.id] = group
        return group.id

    def _get_source_text(self, block: SyntaxTreeNode) -> str:
        start, end = block.map or (0, 0)
        return dedent("\n".join(self._lines[start:end])).strip()


def _get_inline_text(block: SyntaxTreeNode) -> str:
    """Return the text of a paragraph or heading as one line, or "" for any other `block`."""
    if block.type not in ("paragraph", "heading"):
        return ""
    return " ".join(block.children[0].content.split())


def _match_checkbox(node: SyntaxTreeNode) -> re.Match[str] | None:
    if node.type != "list_item" or not node.children:
        return None
    return _CHECKBOX_PATTERN.match(_get_inline_text(node.children[0]))


def _contains_checkbox(block: SyntaxTreeNode) -> bool:
    return any(map(_match_checkbox, block.walk()))
