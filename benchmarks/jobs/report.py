"""Prints the jobs' results as Markdown tables.

python -m benchmarks.jobs.report
"""

import json
from collections.abc import Mapping

from benchmarks.jobs.protocols import WEEKLY
from benchmarks.jobs.scoring import RESULTS
from benchmarks.quality_report import markdown

_TITLES = {
    "feed": "A news feed (Deskdrop)",
    "next-basket": "The next grocery basket (Ta-Feng)",
    "next-order": "The next order (Online Retail)",
    "next-click": "A guest's next click (Diginetica)",
    "new-items": "New items (Amazon Beauty)",
    "hourly-films": "The next film, with made-up times (MovieLens 1M)",
}
_LABELS = {"hit_rate": "HR", "recall": "Recall", "ndcg": "NDCG", "mrr": "MRR"}


def _measures(figures: Mapping[str, float]) -> str:
    return " / ".join(f"{_LABELS[name]}@{k}" for name, k in (key.split("@") for key in figures))


def _values(figures: Mapping[str, float], names: tuple[str, ...] = ()) -> str:
    return " / ".join(f"{figures[name]:.3f}" for name in names or figures)


def main() -> None:
    results = json.loads(RESULTS.read_text())
    jobs = [
        [
            _TITLES[name],
            _measures(found["baseline"]),
            _values(found["baseline"]),
            f"**{_values(found['shortlist'])}**",
            f"{found['cases']:,}",
        ]
        for name in _TITLES
        if (found := results.get(name))
    ]
    weeks = [
        [
            str(weeks),
            *(_values(found[side], ("recall@10",)) for side in ("baseline", "shortlist")),
            *(_values(found["probability"][kind], ("predicted", "observed")) for kind in ("repeats", "new")),
        ]
        for weeks, name in enumerate(WEEKLY)
        if (found := results.get(name))
    ]
    print(markdown(["Job", "Measure", "Naive baseline", "Shortlist", "Questions"], jobs), end="\n\n")
    chances = (f"{kind}: predicted / observed" for kind in ("Repeats", "New items"))
    print(markdown(["Weeks earlier", "Baseline's Recall@10", "Shortlist's", *chances], weeks))


if __name__ == "__main__":
    main()
