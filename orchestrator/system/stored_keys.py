"""The annotation that gives a dataclass field its key in stored JSON. `state/codec.py` reads it."""


class Key:
    """The stored key of a field, declared as `observation: Annotated[Observation, Key("seen")]`.

    The field can be renamed, but `name` never changes once it is released. `since` is the first state file format that
    has the key. A `name` of None marks a field that is not stored.
    """

    def __init__(self, name: str | None, *, since: int = 1) -> None:
        self.name = name
        self.since = since


NOT_STORED = Key(None)
