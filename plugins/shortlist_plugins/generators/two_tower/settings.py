"""What the config and a request may set."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from shortlist_engine.api import IndexSettings, Settings


class TwoTowerParams(Settings):
    blend: dict[str, Annotated[float, Field(ge=-1e6, le=1e6)]] = Field(default_factory=dict)
    """The weight of each head, by event type; one left out weighs 0. By default, the types' own weights."""


class TwoTowerConfig(TwoTowerParams):
    dimensions: int = Field(64, ge=2, le=1024)
    """The length of the vectors."""
    layers: list[Annotated[int, Field(ge=1, le=4096)]] = Field([256], min_length=1, max_length=8)
    """The widths of the query tower's ReLU layers."""
    history: int = Field(100, ge=1, le=2000)
    """The query tower reads so many of the latest items."""
    heads: list[str] | None = Field(None, min_length=1, max_length=16)
    """The event types to predict, a head each. By default, the six commonest that show interest."""
    item_attributes: list[str] | None = None
    """What the item tower reads beside the id; by default, all. [] gives the classic softmax network."""
    user_attributes: list[str] | None = None
    """What the query tower reads beside the history; by default, all."""
    epochs: int | None = Field(None, ge=1, le=10_000)
    """Passes over the events. By default as many as suit the data's size, and fewer from a warm start."""
    batch_size: int = Field(1024, ge=1, le=65_536)
    """Examples in a step. Each 256 of them can have a thread."""
    negatives: int = Field(512, ge=1, le=100_000)
    """The items that the softmax samples. If no more than this have events, it takes them all."""
    temperature: float = Field(0.08, ge=0.02, le=10)
    """A score is a cosine divided by this."""
    dropout: float = Field(0.1, ge=0, le=0.9)
    """The share of the query tower's units that each example goes without."""
    id_dropout: float = Field(0.1, ge=0, le=1)
    """How often an item is known by its attributes alone, as a new one will be."""
    learning_rate: float = Field(0.003, gt=0, le=1)
    """Of the layers (Adam)."""
    embedding_rate: float = Field(0.6, gt=0, le=100)
    """Of the embeddings (Adagrad)."""
    query_tower: str | None = None
    """The path of your own ONNX query tower, which is served in place of a trained one."""
    item_tower: str | None = None
    """The path of your own ONNX item tower."""
    item_ids: str | None = None
    """The path of a JSON list of the item ids that your towers know, in the order of their rows."""
    index: IndexSettings = IndexSettings()

    @model_validator(mode="after")
    def _both_towers(self) -> Self:
        if (self.query_tower is None) != (self.item_tower is None):
            raise ValueError("give both query_tower and item_tower, or neither")
        return self
