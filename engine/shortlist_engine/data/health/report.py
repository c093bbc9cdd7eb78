"""What the report holds."""

from typing import Literal

from pydantic import BaseModel

Topic = Literal["ratings", "values", "dates", "catalogue", "users", "items", "change"]


class TypeCount(BaseModel):
    """What one event type was taken for."""

    type: str  # "" for events with none
    events: int
    taken_for: str  # such as "purchase" or "undoing a cart"
    weight: float
    known: bool  # if not, it counts as a view for want of anything better


class Finding(BaseModel):
    topic: Topic
    text: str  # a sentence, which never names a user
    events: int = 0  # how many it concerns
    examples: list[str] = []  # a few of the ids or values

    def __str__(self) -> str:
        return f"{self.text} ({', '.join(self.examples)})" if self.examples else self.text


class Health(BaseModel):
    events: int = 0  # how many were looked at
    sampled: bool = False  # whether there are more
    types: list[TypeCount] = []  # the commonest first
    findings: list[Finding] = []
    # For the next report to compare with: what was inferred, in words, and shares of the events.
    inferred: dict[str, str] = {}
    shares: dict[str, float] = {}

    def anonymous(self) -> "Health":
        """Without users' ids, for where an erasure would not reach."""
        findings = [f.model_copy(update={"examples": []}) if f.topic == "users" else f for f in self.findings]
        return self.model_copy(update={"findings": findings})
