"""The annotation that makes a field of `LoopDefinition` a setting. The settings themselves are in `definition.py`."""

from enum import Enum, auto

from orchestrator.system.stored_keys import Key


class ValueType(Enum):
    """How a setting's value is parsed and validated. `config/settings.py` has the validator for each member."""

    BOOLEAN = auto()
    TEXT = auto()
    ID = auto()
    DIRECTORY = auto()
    FILE = auto()
    AGENT = auto()
    TESTER = auto()
    SANDBOX_MODE = auto()
    NUMBER = auto()
    COUNT = auto()
    DOLLARS = auto()
    DURATION = auto()
    TEXT_LIST = auto()
    AGENT_LIST = auto()
    GLOB_LIST = auto()
    HOST_LIST = auto()
    REGEX_LIST = auto()

    @property
    def is_list(self) -> bool:
        return self.name.endswith("_LIST")


class Setting(Key):
    """A user-facing setting. `name` is its stored key and its config key, and with hyphens its flag.

    `description` is the help text of the flag and of the reference page. `metavar` names the flag's argument. A setting
    with `has_flag=False` can be given only in a config file. One that `has_negation` also gets a `--no-` flag.
    """

    name: str

    def __init__(
        self,
        name: str,
        value_type: ValueType,
        description: str,
        *,
        metavar: str | None = None,
        has_flag: bool = True,
        has_negation: bool = False,
        since: int = 1,
    ) -> None:
        super().__init__(name, since=since)
        self.value_type = value_type
        self.description = description
        self.metavar = metavar
        self.has_flag = has_flag
        self.has_negation = has_negation
