"""What the pipeline asks of a language model."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol


class Reply(NamedTuple):
    text: str
    """One line; empty if the model said nothing or was cut off."""
    logprob: float | None
    """The mean over its tokens."""


@dataclass(frozen=True)
class Request:
    """Numbered draws from one prompt, until `distinct` of them differ or `max_draws` are made."""

    prompt: str
    seed: int
    distinct: int
    max_draws: int
    known: Mapping[int, Reply] = field(default_factory=dict)
    """The draws that have been made before, by number."""

    def needed(self, replies: Mapping[int, Reply]) -> range:
        """The fewest first draws that could fill the list, if every one still missing turns out new."""
        texts: set[str] = set()
        missing = 0
        for number in range(self.max_draws):
            if number not in replies:
                missing += 1
            elif replies[number].text:
                texts.add(replies[number].text)
            if len(texts) + missing >= self.distinct:
                return range(number + 1)
        return range(self.max_draws)

    def missing(self, replies: Mapping[int, Reply]) -> list[int]:
        return [number for number in self.needed(replies) if number not in replies]


class LLM(Protocol):
    @property
    def identity(self) -> str:
        """A digest of all that a reply depends on, beside its prompt, seed and number."""

    def sample(self, requests: Sequence[Request]) -> Iterator[tuple[int, dict[int, Reply]]]:
        """Yield each request's index and its draws by number, in any order, as each request is met."""
