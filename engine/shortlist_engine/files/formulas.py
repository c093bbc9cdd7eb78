"""Keeps text from running as a spreadsheet formula, by a leading apostrophe that reading takes off again."""

import polars as pl

# Text that already starts with apostrophes gets one more, so that taking one off is always right.
_RISKY = r"('*(?:\s*[=+\-@＝＋－＠]|[\t\r\n]))"


def guarded(text: pl.Expr) -> pl.Expr:
    return text.str.replace(f"^{_RISKY}", "'${1}")


def unguarded(text: pl.Expr) -> pl.Expr:
    return pl.when(text.str.starts_with("'")).then(text.str.replace(f"^'{_RISKY}", "${1}")).otherwise(text)
