"""All that a plugin may import from the engine. See docs/plugins.md."""

from shortlist_engine.api.candidates import Breakdown, Candidates, Examples, Ruling
from shortlist_engine.api.components import (
    API_VERSION,
    Choices,
    Component,
    Cost,
    Generator,
    Ranker,
    RatingPredictor,
    Rule,
    Table,
    TableSource,
    UserMatcher,
    VectorSource,
)
from shortlist_engine.api.hooks import hookimpl
from shortlist_engine.config.settings import Settings
from shortlist_engine.data.attributes import Attributes, Column
from shortlist_engine.data.catalogue import Catalogue, CatalogueUpdate, Eligible
from shortlist_engine.data.dataset import Dataset, Events
from shortlist_engine.data.durations import DAY, HOUR
from shortlist_engine.data.event_types import Action
from shortlist_engine.data.feed import Interactions
from shortlist_engine.data.query import History, Query
from shortlist_engine.data.scores import NO_SCORES, DenseScores, Scores, SparseScores, entries, sum_rows
from shortlist_engine.data.strings import Strings
from shortlist_engine.errors import InvalidInput
from shortlist_engine.index.vectors import IndexSettings, VectorIndex
from shortlist_engine.kernels import lanes
from shortlist_engine.kernels.appending import Appendable
from shortlist_engine.kernels.arrays import NO_ROWS, Floats, Mask, Rows, empty_slots, find_slot, kernel, top_k
from shortlist_engine.kernels.elementary import exp2, log
from shortlist_engine.kernels.run import Previous, Run, State
from shortlist_engine.kernels.scratch import scratch
from shortlist_engine.kernels.sparse import count_entries, mark, marked

__all__ = [
    "API_VERSION",
    "DAY",
    "HOUR",
    "NO_ROWS",
    "NO_SCORES",
    "Action",
    "Appendable",
    "Attributes",
    "Breakdown",
    "Candidates",
    "Catalogue",
    "CatalogueUpdate",
    "Choices",
    "Column",
    "Component",
    "Cost",
    "Dataset",
    "DenseScores",
    "Eligible",
    "Events",
    "Examples",
    "Floats",
    "Generator",
    "History",
    "IndexSettings",
    "Interactions",
    "InvalidInput",
    "Mask",
    "Previous",
    "Query",
    "Ranker",
    "RatingPredictor",
    "Rows",
    "Rule",
    "Ruling",
    "Run",
    "Scores",
    "Settings",
    "SparseScores",
    "State",
    "Strings",
    "Table",
    "TableSource",
    "UserMatcher",
    "VectorIndex",
    "VectorSource",
    "count_entries",
    "empty_slots",
    "entries",
    "exp2",
    "find_slot",
    "hookimpl",
    "kernel",
    "lanes",
    "log",
    "mark",
    "marked",
    "scratch",
    "sum_rows",
    "top_k",
]
