"""Prints the quality benchmark's results as Markdown tables, and draws their chart.

python -m benchmarks.quality_report [--validation] [--chart docs/images/quality.svg]
"""

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.datasets import LOADERS
from benchmarks.quality import RESULTS

Entries = dict[str, dict[str, Any]]  # by data set, as `benchmarks.quality.record` writes them

_COSTS = {"train_seconds": "Seconds", "train_cpu_seconds": "CPU seconds", "peak_gb": "Peak memory, GB"}
_PEER_COLOURS = ("#c9ccd6", "#e8b04b", "#5fb89a", "#d9826b")


def tables(entries: Entries) -> str:
    sets = list(entries.values())
    about = [
        ["k", *(str(entry["k"]) for entry in sets)],
        ["Test users", *(f"{entry['users']:,}" for entry in sets)],
    ]
    margins = _rows(entries, "product", "95% interval of {}'s NDCG", lambda f: f"±{f['ndcg_margin']:.4f}")
    costs = [
        row
        for key, label in _COSTS.items()
        for row in _rows(entries, "product", label, lambda figures, key=key: str(figures[key]))
    ]
    parts = {
        "Recall / NDCG": [
            *_rows(entries, "product", "**{}**", _accuracy),
            *_rows(entries, "peers", "{}", _accuracy),
            *about,
            *margins,
        ],
        "Shortlist's parts": [
            *_rows(entries, "rankers", "ranked by `{}`", _accuracy),
            *_rows(entries, "generators", "`{}` alone", _accuracy),
        ],
        "Training": costs,
    }
    return "\n\n".join(markdown([heading, *entries], rows) for heading, rows in parts.items() if rows)


def draw(entries: Entries, path: Path) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    names = _names(entries, "product") + _names(entries, "peers")
    colours = ["#4353d9"] * len(_names(entries, "product")) + list(_PEER_COLOURS)
    figure = Figure(figsize=(2.1 * len(entries) + 1.3, 2.4), layout="constrained")
    panels = figure.subplots(1, len(entries), sharey=True, squeeze=False)[0]
    for axes, (data_set, entry) in zip(panels, entries.items(), strict=True):
        found = entry.get("product", {}) | entry.get("peers", {})
        values, margins = ([found.get(n, {}).get(key, 0) for n in names] for key in ("ndcg", "ndcg_margin"))
        bars = axes.barh(names, values, xerr=margins, color=colours, error_kw={"linewidth": 0.8})
        axes.bar_label(bars, [f"{value:.3f}" if value else "" for value in values], padding=3, fontsize=8)
        axes.set_title(f"{data_set}\nNDCG@{entry['k']}", fontsize=10, loc="left")
        axes.set(xticks=[], xlim=(0, 1.3 * (max(values) + max(margins))), ylim=(len(names) - 0.5, -0.5))
        axes.tick_params(length=0)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    # Text stays text, and the same results give the same file.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "quality"}):
        figure.savefig(path, metadata={"Date": None})


def _accuracy(figures: dict[str, float]) -> str:
    return f"{figures['recall']:.4f} / {figures['ndcg']:.4f}"


def _names(entries: Entries, group: str) -> list[str]:
    return list(dict.fromkeys(name for entry in entries.values() for name in entry.get(group, {})))


def _rows(entries: Entries, group: str, label: str, cell: Callable[..., str]) -> list[list[str]]:
    groups = [entry.get(group, {}) for entry in entries.values()]
    return [
        [label.format(name), *(cell(each[name]) if name in each else "" for each in groups)]
        for name in _names(entries, group)
    ]


def markdown(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--results", type=Path, default=RESULTS)
    parser.add_argument("--validation", action="store_true", help="the results on the validation tasks")
    parser.add_argument("--chart", type=Path, help="an .svg or .png file to write")
    options = parser.parse_args()
    found = json.loads(options.results.read_text()).get("validation" if options.validation else "test", {})
    if not (entries := {name: found[name] for name in LOADERS if name in found}):
        parser.error("there are no such results; run `python -m benchmarks.quality` first")
    print(tables(entries))
    if options.chart:
        draw(entries, options.chart)


if __name__ == "__main__":
    main()
