"""Items that order exports list and no shop would recommend: postage, fees, discounts and write-offs."""

import re

import numpy as np

from shortlist_engine.data.dataset import Dataset
from shortlist_engine.data.health.report import Finding
from shortlist_engine.data.titles import title_attributes
from shortlist_engine.errors import counted

_BOOKKEEPING = re.compile(
    "postage|shipping|carriage|delivery|freight|handling|fees?|(sur)?charges?|commission|tax(es)?|vat|tip"
    "|discount|coupon|refund|adjust(ment)?|manual|samples|deposit|debt|rounding|insurance|damage[sd]"
    "|versand(kosten)?|porto|rabatt|pfand|livraison|remise|env[ií]o|descuento|spedizione|verzendkosten"
)
_LONGEST_TITLE = 32
_EXAMPLES = 5


def non_products(data: Dataset) -> dict[int, str]:
    """Each item that is not hidden and looks like no product, with why; the most taken first."""
    events, attributes = data.events, data.catalogue.attributes
    if not (data.meaning.has_purchases or (events.values > 0).any()):
        return {}
    found: dict[int, str] = {}
    for name in title_attributes(attributes)[:1]:
        column = attributes[name]
        named = np.array([*map(_is_bookkeeping, column.labels)], np.float32)
        found |= dict.fromkeys(np.flatnonzero(column.values @ named).tolist(), "its title")
    lines = np.bincount(events.items, minlength=data.n_items)
    negative = np.bincount(events.items[events.values < 0], minlength=data.n_items)
    found = dict.fromkeys(np.flatnonzero(negative > 0.9 * lines).tolist(), "only taken back") | found
    if (price := attributes.get("price")) and price.kind == "number" and (price.values > 0).mean() > 0.9:
        found = dict.fromkeys(np.flatnonzero(price.values <= 0).tolist(), "its price is 0") | found
    hidden = data.catalogue.select({"hidden": True})
    return {item: found[item] for item in sorted(found, key=lambda item: -lines[item]) if not hidden[item]}


def findings(data: Dataset) -> list[Finding]:
    if not (items := list(non_products(data))):
        return []
    text = f"Found {counted(len(items), 'items')} that may be postage, fees or write-offs;"
    text += " `shortlist hide --non-products --dry-run` lists them."
    return [
        Finding(topic="items", text=text, examples=[data.catalogue.ids[item] for item in items[:_EXAMPLES]])
    ]


def _is_bookkeeping(title: str) -> bool:
    """Whether at least half of its words are, the last among them: "Bank charges", but not "Postage tin"."""
    if len(title) > _LONGEST_TITLE or not _BOOKKEEPING.search(title.lower()):
        return False
    words = [bool(_BOOKKEEPING.fullmatch(word)) for word in re.findall(r"[^\W\d]{2,}", title.lower())]
    return bool(words) and words[-1] and 2 * sum(words) >= len(words)
