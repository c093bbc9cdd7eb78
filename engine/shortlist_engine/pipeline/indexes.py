"""What is worked out from a snapshot when a request first needs it, and then follows the catalogue."""

import threading

from shortlist_engine.data.audience import AudienceModel
from shortlist_engine.data.catalogue import Catalogue
from shortlist_engine.data.dataset import Dataset
from shortlist_engine.data.query import History
from shortlist_engine.data.takers import Takers
from shortlist_engine.data.titles import title_attributes
from shortlist_engine.data.variants import VARIANT_OF, Variants
from shortlist_engine.index.text import TextIndex
from shortlist_engine.kernels.arrays import Rows
from shortlist_engine.pipeline.cancellation import slow_step


class Indexes:
    """One is shared by a snapshot's model and all its updated copies."""

    def __init__(self) -> None:
        self._text: tuple[Catalogue, TextIndex] | None = None
        self._variants: Variants | None = None
        self._takers: Takers | None = None
        self._audiences: AudienceModel | None = None
        self._indexing = threading.Lock()

    @property
    def searched(self) -> bool:
        return self._text is not None

    @slow_step()
    def text(self, catalogue: Catalogue) -> TextIndex:
        """It may know of newer items too, if another request has already seen them."""
        with self._indexing:
            known, index = self._text or (None, None)
            if index and known and (known is catalogue or len(known) > len(catalogue)):
                return index
            attributes = catalogue.attributes
            title = next(iter(title_attributes(attributes)), None)
            index = index.updated(attributes, title) if index else TextIndex(attributes, title)
            self._text = catalogue, index
            return index

    def takers(self, histories: History, starts: Rows, n_items: int) -> Takers:
        self._takers = self._takers or Takers(histories, starts, n_items)
        return self._takers

    @slow_step()
    def audiences(self, data: Dataset) -> AudienceModel:
        self._audiences = self._audiences or AudienceModel(data)
        return self._audiences

    def variants(self, catalogue: Catalogue) -> Variants | None:
        column, known = catalogue.attributes.get(VARIANT_OF), self._variants
        if column is None or column.kind not in ("text", "list", "number"):
            return None
        if not (known and known.column is column and known.ids is catalogue.ids):
            known = self._variants = Variants(catalogue.ids, column, known)
        return known
