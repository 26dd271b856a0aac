"""The `agents` and `prices` sections of the config file."""

import os
from collections.abc import Callable
from string import Template
from typing import Annotated

from pydantic import Field

from orchestrator.config.schema import StrictModel, Text, TextList
from orchestrator.state.definition import AgentProfile, Price
from orchestrator.system.secrets import is_secret_name

Rate = Annotated[float, Field(ge=0)]


class PriceSettings(StrictModel):
    input: Rate = Field(description="US dollars for a million input tokens.")
    output: Rate = Field(description="US dollars for a million output tokens.")
    cached_input: Rate | None = Field(default=None, description="For input read from a cache; as `input`.")
    cache_write: Rate | None = Field(default=None, description="For input written to a cache; as `input`.")

    def to_price(self) -> Price:
        return Price(self.input, self.output, self.cached_input, self.cache_write)


class AgentSettings(StrictModel):
    use: Text = Field(description="An agent program's name, `anthropic`, `openai`, or a shell command.")
    model: Text | None = Field(default=None, description="The model; `--model` overrides it.")
    args: TextList = Field(default=(), description="Extra arguments for its command line.")
    env: dict[str, str] = Field(default={}, description="Extra environment variables; `${NAME}` is expanded.")
    program: Text | None = Field(default=None, description="Where the agent program is, if not on PATH.")
    base_url: Text | None = Field(default=None, description="For a direct model: another server of the same API.")
    price: PriceSettings | None = Field(default=None, description="Overrides the cost that the agent reports.")
    tools: TextList = Field(default=(), description="For `verify`: the capabilities that you have given it.")
    effect: Text | None = Field(default=None, description="For `verify`: the most severe effect that it may have.")
    clearance: Text | None = Field(
        default=None, description="For `verify`: the highest sensitivity class that it may receive."
    )

    def to_profile(self, mask: Callable[[str], str]) -> AgentProfile:
        """Return the part of these settings that is committed, with secrets replaced by `mask`."""
        price = self.price.to_price() if self.price else None
        args = tuple(map(mask, self.args))
        return AgentProfile(mask(self.use), self.model, args, self.program, self.base_url, price)

    def list_secret_variables(self) -> list[str]:
        """Return the names of the secret environment variables that `env` passes to the agent."""
        referenced_names = {name for value in self.env.values() for name in Template(value).get_identifiers()}
        return sorted(filter(is_secret_name, referenced_names))

    def build_environment(self) -> dict[str, str]:
        """Return `env` with each `${NAME}` expanded from the environment of this process."""
        return {name: Template(value).safe_substitute(os.environ) for name, value in self.env.items()}
