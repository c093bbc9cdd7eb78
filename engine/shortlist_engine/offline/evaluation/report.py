"""The result of an evaluation. It names no user and no item, and the last one is kept for the console."""

from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ValidationError

from shortlist_engine.files import replacing

FILE = "evaluation.json"

Kind = Literal["pipeline", "rankers", "generator", "baseline"]

LABELS = {
    "ndcg": "NDCG",
    "recall": "recall",
    "precision": "precision",
    "hit_rate": "hit rate",
    "map": "MAP",
    "mrr": "MRR",
    "coverage": "coverage",
    "novelty": "novelty",
    "rmse": "RMSE",
}


class Measure(BaseModel):
    value: float
    margin: float | None = None  # half the width of the 95% confidence interval

    def __str__(self) -> str:
        return f"{self.value:.4f}" + ("" if self.margin is None else f" ±{self.margin:.4f}")


class Row(BaseModel):
    name: str
    kind: Kind
    metrics: dict[str, Measure]


class Evaluation(BaseModel):
    created: float
    held_out: str  # which events, in words
    events: dict[str, int]  # "trained on" and "held out"
    k: int
    users: int  # who were scored
    questions: int = 0  # which they were asked in all
    repeats: bool = False
    skipped: dict[str, int]  # the other users, by the reason
    rows: list[Row]
    notes: list[str]

    def __getitem__(self, name: str) -> dict[str, Measure]:
        """One row's metrics."""
        return {row.name: row.metrics for row in self.rows}[name]

    def summary(self) -> list[str]:
        trained, held = self.events["trained on"], self.events["held out"]
        asked = f"top {self.k}, {'with' if self.repeats else 'without'} repeats"
        moments = f", at {self.questions:,} moments" if self.questions > self.users else ""
        return [
            f"Trained on {trained:,} events and held out {held:,}: {self.held_out}.",
            f"Users scored on their {asked}: {self.users:,}{moments}. ± is a 95% confidence interval.",
            *(f"Users skipped because {why}: {count:,}." for why, count in self.skipped.items()),
            *self.notes,
        ]

    def table(self) -> tuple[list[str], list[list[str]]]:
        """The header and the cells, as text."""
        shown = [name for name in LABELS if any(name in row.metrics for row in self.rows)]
        cells = [[row.name, row.kind, *(str(row.metrics.get(m, "")) for m in shown)] for row in self.rows]
        return ["name", "kind", *(LABELS[name] for name in shown)], cells

    def to_dicts(self) -> list[dict[str, str | float]]:
        """For a data frame: a row's values, without their intervals."""
        return [
            {"name": row.name, "kind": row.kind, **{name: m.value for name, m in row.metrics.items()}}
            for row in self.rows
        ]

    def __str__(self) -> str:
        header, cells = self.table()
        widths = [max(map(len, column)) for column in zip(header, *cells, strict=True)]
        lines = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in (header, *cells)]
        return "\n".join([*lines, "", *self.summary()])

    __repr__ = __str__

    def save(self, directory: Path) -> None:
        with replacing(directory / FILE) as file:
            file.write(self.model_dump_json(indent=1).encode())

    @classmethod
    def last(cls, directory: Path) -> Self | None:
        try:
            return cls.model_validate_json((directory / FILE).read_bytes())
        except (FileNotFoundError, ValidationError):
            return None
