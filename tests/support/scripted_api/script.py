"""The steps of a script, and the usage that each is billed for."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Prices:
    """US dollars per million tokens."""

    uncached_input: float
    cached_input: float
    output: float


@dataclass(frozen=True)
class Usage:
    uncached_input: int = 0
    cached_input: int = 0
    output: int = 0

    @property
    def input(self) -> int:
        return self.uncached_input + self.cached_input

    @property
    def total(self) -> int:
        return self.input + self.output

    def cost_usd(self, prices: Prices) -> float:
        return (
            self.uncached_input * prices.uncached_input
            + self.cached_input * prices.cached_input
            + self.output * prices.output
        ) / 1_000_000

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.uncached_input + other.uncached_input,
            self.cached_input + other.cached_input,
            self.output + other.output,
        )

    def __mul__(self, count: int) -> "Usage":
        return Usage(self.uncached_input * count, self.cached_input * count, self.output * count)


REPLY_USAGE = Usage(uncached_input=1000, cached_input=200, output=50)


@dataclass(frozen=True)
class SendText:
    """Reply with text, which ends an agent's turn."""

    text: str
    usage: Usage = REPLY_USAGE


@dataclass(frozen=True)
class CallTool:
    """Call a tool. A string for `arguments` is a free-form call, which only OpenAI Responses has."""

    name: str
    arguments: dict[str, Any] | str
    usage: Usage = REPLY_USAGE


@dataclass(frozen=True)
class Fail:
    """Reject the request with an HTTP status, and bill nothing. With `forever`, reject every later request too."""

    status: int
    headers: Mapping[str, str] = field(default_factory=dict)
    message: str = "The script refused this request."
    forever: bool = False


Step = SendText | CallTool | Fail
