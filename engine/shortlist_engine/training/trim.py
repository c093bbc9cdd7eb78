"""Which signals the rankers read, and how many candidates each generator gives."""

from collections.abc import Mapping

from shortlist_engine.api import Dataset, Generator
from shortlist_engine.snapshots import Defaults
from shortlist_engine.training.lessons import Lessons


def trim(data: Dataset, generators: Mapping[str, Generator], lessons: Lessons, seed: int) -> Defaults:
    personal = [name for name, generator in generators.items() if generator.personal] or list(generators)
    views = [f"{name}.{view}" for name in personal for view in ("recent", "last") if data.ordered]
    return Defaults(candidates=dict.fromkeys(personal, 60), signals=[*generators, *views], fast=personal[0])
