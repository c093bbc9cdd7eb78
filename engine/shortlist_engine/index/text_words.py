"""From text to the words that search compares, with no regard to case, accents or punctuation.

Scripts that are written with no spaces, such as Chinese and Thai, become overlapping pairs of characters.
"""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Burmese and Khmer; then CJK
_UNSPACED += "\u3005\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0002ffff"
_RUNS = re.compile(f"([{_UNSPACED}]+)|([^ {_UNSPACED}]+)")
# Accents, the vowel points of Hebrew and Arabic, apostrophes, soft hyphens and emoji's variation selectors.
_IGNORED = re.compile("[\u0300-\u036f\u0591-\u05bd\u05c1\u05c2\u064b-\u065f'\u2019\u02bc\u00ad\ufe00-\ufe0f]")
_APOSTROPHE = re.compile("['\u2019]")
_PLAIN = str.maketrans("øłđð\u0131", "olddi") | str.maketrans({"æ": "ae", "œ": "oe", "þ": "th"})


class Term(NamedTuple):
    """A part of a search's text that an item must have."""

    word: str
    unspaced: bool  # it is a pair of characters, or a lone one, of a script with no spaces


def terms(text: str) -> list[Term]:
    found = []
    for run, word in _RUNS.findall(_folded(text)):
        found += [Term(word, False)] if word else [Term(pair, True) for pair in _pairs(run) or [run]]
    return found


def indexed_words(chunk: str) -> list[str]:
    """The words that find a run of text with no spaces: `Spider-Man` gives spider, man and spiderman."""
    if chunk.isascii() and chunk.isalnum():
        return [chunk.lower()]
    if "://" in chunk:
        return []
    words, spaced = [], []
    for run, word in _RUNS.findall(_folded(chunk)):
        words += [word] if word else [*_pairs(run), run[-1]]  # so that each character begins some word
        spaced += [word] if word else []
    parts = [term.word for term in terms(_APOSTROPHE.sub(" ", chunk))] if _APOSTROPHE.search(chunk) else []
    return [*words, *parts, "".join(spaced)] if spaced else words


def _pairs(run: str) -> list[str]:
    return [run[at : at + 2] for at in range(len(run) - 1)]


def _folded(text: str) -> str:
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text.replace("™", " "))  # which would add tm to a word
    return "".join(map(_folded_character, text))


@lru_cache(1 << 16)
def _folded_character(character: str) -> str:
    bare = _IGNORED.sub("", unicodedata.normalize("NFD", character.casefold())).translate(_PLAIN)
    composed = unicodedata.normalize("NFC", bare)
    return "".join(each if unicodedata.category(each)[0] in "LNM" else " " for each in composed)
