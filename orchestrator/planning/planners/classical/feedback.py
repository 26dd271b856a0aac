"""Parsing of feedback for the classical planner, which uses only the sentences that name a task."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from orchestrator.planning.plan.model import Plan

_AVOID_PHRASE_PATTERN = r"(avoid|skip|drop|remove|without|leave out|do not use|don't use)( the)?( task| step)?"


@dataclass(frozen=True)
class Feedback:
    """The instructions extracted from the user's feedback."""

    avoided_operators: frozenset[str]
    notes: Mapping[str, list[str]]  # By operator name: the other sentences, to append to the task's description.

    @classmethod
    def from_text(cls, text: str, operator_names: Mapping[str, str]) -> "Feedback":
        """Parse the sentences of `text`. `operator_names` maps each task id to the name of its operator."""
        avoided_operators = set()
        notes = defaultdict(list)
        for sentence in re.split(r"(?<=[.!?])\s+|\n", text.strip()):
            normalized = " ".join(re.sub(r"[-_`\"]", " ", sentence).lower().split())
            for task_id, operator in operator_names.items():
                name_pattern = "|".join(re.escape(re.sub("[-_]", " ", name).lower()) for name in (task_id, operator))
                if re.search(rf"(?<!not )(?<!n't )(?<!never )\b{_AVOID_PHRASE_PATTERN} ({name_pattern})\b", normalized):
                    avoided_operators.add(operator)
                elif re.search(rf"\b({name_pattern})\b", normalized):
                    notes[operator].append(sentence)
        return cls(frozenset(avoided_operators), dict(notes))

    def merge_notes(self, plan: Plan) -> dict[str, list[str]]:
        """Return the notes stored in the context of `plan`, followed by the new `notes`, by operator name.

        The context stores them because each revision regenerates the task descriptions.
        """
        stored_notes = plan.metadata.context.get("notes")
        previous_notes = stored_notes if isinstance(stored_notes, dict) else {}
        return {
            operator: list(dict.fromkeys([*previous_notes.get(operator, ()), *self.notes.get(operator, ())]))
            for operator in sorted({*previous_notes, *self.notes})
        }
