"""The values of the names at one point in a file."""

from functools import cached_property

from orchestrator.ratchet.suites.model import Value


class Scope:
    """A lexical scope. A location is a name, or the key of an assigned expression such as `self.total`."""

    def __init__(self, parent: "Scope | None" = None) -> None:
        self.parent = parent
        self.values: dict[str | int, Value] = {}
        self.declared: set[str | int] = set()

    def get(self, location: str | int) -> Value | None:
        scope: Scope | None = self
        while scope:
            if location in scope.values:
                return scope.values[location]
            scope = scope.parent
        return None

    def get_fingerprint(self, names: set[str]) -> object:
        """Return a fingerprint of the values of `names` and of all attributes. Call this after the last assignment."""
        values = {name: self.get(name) for name in names}
        return frozenset((name, value.key, value.name) for name, value in values.items() if value), self._attribute_hash

    @cached_property
    def _attribute_hash(self) -> int:
        """One hash of all locations that are not names, because any code can read those."""
        parent_hash = self.parent._attribute_hash if self.parent else 0
        attributes = frozenset(
            (location, value.key, value.name) for location, value in self.values.items() if isinstance(location, int)
        )
        return hash((parent_hash, attributes)) if attributes else parent_hash

    def merge_into_parent(self, *, condition: int | None = None, only_literals: bool = False) -> None:
        """Copy this scope's assignments to its parent. With a `condition`, the previous value may remain too."""
        assert self.parent
        for location, value in self.values.items():
            previous = self.parent.get(location)
            if location in self.declared:
                continue
            is_shared_literal = value.is_literal and (previous or isinstance(location, int))
            if only_literals and not is_shared_literal:
                continue
            if previous and condition is not None:
                value = Value(hash((condition, previous.key, value.key)), value.name)
            self.parent.values[location] = value
