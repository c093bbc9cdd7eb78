"""How often equal variants get a winner, and how many users a true lift of 10% needs.

python -m benchmarks.experiments [--runs 1000]

Every experiment is judged daily by the code behind `shortlist results`. Users arrive each day, and may go on
buying on later days, so an earlier look is not simply a part of a later one.
"""

import argparse
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shortlist_engine.config.experiments import ExperimentConfig, Metric
from shortlist_engine.offline.results.report import judge
from shortlist_engine.serving.experiments import Experiment
from shortlist_engine.store.slates import VariantKey

DAYS = 30


class Run(NamedTuple):
    winner: str | None  # the first that was named
    users: int  # by then, in all variants
    skewed: bool


def simulate(
    seed: int,
    users_a_day: int,
    shares: Sequence[float] = (0.5, 0.5),
    rate: float = 0.05,
    lift: float = 0.0,
    metric: Metric = "conversion",
) -> Run:
    """`rate` is the control's conversion, and all other variants have the same `lift`."""
    random, names = np.random.default_rng(seed), [f"v{number}" for number in range(len(shares))]
    config = ExperimentConfig(
        variants=dict.fromkeys(names, "default"), shares=dict(zip(names, shares, strict=True)), metric=metric
    )
    experiment = Experiment("simulated", config)
    arrivals = random.multinomial(users_a_day, shares, DAYS)
    totals = {}
    for variant, name in enumerate(names):
        buyers = random.binomial(arrivals[:, variant], rate * (1 + lift * (variant > 0)))
        # A buyer first buys some days after arriving, and once more a week or so later.
        first = np.repeat(np.arange(DAYS), buyers) + random.geometric(0.6, buyers.sum()) - 1
        days, spent = (
            np.stack([first, first + random.geometric(0.1, len(first))]),
            random.lognormal(3, 1, (2, len(first))),
        )
        so_far = (days <= np.arange(DAYS)[:, None, None]).astype(float)
        values = (so_far * spent).sum(axis=1) if metric == "revenue" else so_far[:, 0]
        totals[VariantKey(experiment.key, name, "users")] = arrivals[:, variant].cumsum()
        totals[VariantKey(experiment.key, name, metric)] = values.sum(axis=1)
        totals[VariantKey(experiment.key, name, f"{metric} squared")] = np.square(values).sum(axis=1)
    looks = [
        judge(experiment, {key: float(each[day]) for key, each in totals.items()}) for day in range(DAYS)
    ]
    day = next((day for day, look in enumerate(looks) if look.winner), DAYS - 1)
    return Run(looks[day].winner, users_a_day * (day + 1), any(look.skewed for look in looks))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    seeds = range(parser.parse_args().runs)

    designs: list[tuple[str, int, Sequence[float], float, Metric]] = [
        ("two halves, 5% convert", 1000, (0.5, 0.5), 0.05, "conversion"),
        ("the same with 50 users a day", 50, (0.5, 0.5), 0.05, "conversion"),
        ("a 5% holdout, 1% convert", 1000, (0.95, 0.05), 0.01, "conversion"),
        ("four variants", 1000, (0.25,) * 4, 0.05, "conversion"),
        ("revenue", 1000, (0.5, 0.5), 0.05, "revenue"),
    ]
    for label, users, shares, rate, metric in designs:
        runs = [simulate(seed, users, shares, rate, metric=metric) for seed in seeds]
        named, flagged = (
            np.mean([bool(getattr(run, what)) for run in runs]) for what in ("winner", "skewed")
        )
        print(f"A/A, {label}: {named:.1%} ever name a winner, {flagged:.1%} are ever flagged as skewed")
    for rate, users in ((0.02, 20_000), (0.05, 8_000), (0.2, 1_700)):
        runs = [simulate(seed, users, rate=rate, lift=0.1) for seed in seeds[:200]]
        needed = [run.users if run.winner == "v1" else np.inf for run in runs]
        half, most = np.quantile(needed, [0.5, 0.8], method="higher")
        print(f"+10% on {rate:.0%} conversion: half are found by {half:,.0f} users, 80% by {most:,.0f}")


if __name__ == "__main__":
    main()
