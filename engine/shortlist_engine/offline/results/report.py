"""The report: totals by pipeline, placement and day, and a verdict on each experiment."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from shortlist_engine.config.experiments import Metric
from shortlist_engine.data.durations import DAY
from shortlist_engine.errors import InvalidInput
from shortlist_engine.offline.results import inference
from shortlist_engine.offline.results.inference import Comparison, Sample
from shortlist_engine.serving.experiments import Experiment, Experiments
from shortlist_engine.serving.slates import FLUSH_SECONDS, attribution_rules
from shortlist_engine.store.slates import VariantKey
from shortlist_engine.workspace import Workspace

_COUNTS = ("slates", "clicked_slates", "purchases", "indirect_clicked_slates", "indirect_purchases")
_METRICS = {"conversion": "conversion", "clicks": "clicks per user", "revenue": "revenue per user"}


# The messages of the same names in admin.proto describe the fields.


@dataclass(frozen=True)
class ResultRow:
    day: str
    pipeline: str
    placement: str
    slates: int
    clicked_slates: int
    click_through: float
    purchases: int
    revenue: float
    indirect_clicked_slates: int
    indirect_purchases: int
    indirect_revenue: float


@dataclass(frozen=True)
class VariantResult:
    name: str
    pipeline: str
    share: float
    users: int
    mean: float
    standard_error: float | None = None
    lift: float | None = None
    lift_low: float | None = None
    lift_high: float | None = None


@dataclass(frozen=True)
class ExperimentResult:
    pipeline: str
    state: str
    metric: Metric
    variants: list[VariantResult]
    winner: str | None
    skewed: bool
    verdict: str


@dataclass(frozen=True)
class Results:
    rows: list[ResultRow]
    days: list[ResultRow]
    experiments: dict[str, ExperimentResult]
    unmatched_events: int
    dropped_slates: int


def results(workspace: Workspace, days: int | None = None) -> Results:
    """It waits a moment first, in which the workers write the slates that they have just served."""
    if days is not None and days < 1:
        raise InvalidInput("days must be at least 1")
    time.sleep(1.6 * FLUSH_SECONDS)
    totals = workspace.store.slates.totals(attribution_rules(workspace.config))
    first_day = time.time() // DAY - days + 1 if days else 0

    whole: dict[tuple[str, str], dict[str, float]] = defaultdict(lambda: defaultdict(float))
    daily: dict[tuple[int, str, str], dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for (day, pipeline, placement, measure), amount in totals.daily.items():
        if day >= first_day:
            whole[pipeline, placement][measure] += amount
            daily[day, pipeline, placement][measure] += amount
    stray = whole.pop(("", ""), {})
    return Results(
        rows=sorted(
            (_row("", *key, each) for key, each in sorted(whole.items())), key=lambda row: -row.slates
        ),
        days=[
            _row(_date(day), name, place, each) for (day, name, place), each in sorted(daily.items()) if name
        ],
        experiments={
            each.name: judge(each, totals.variants) for each in Experiments(workspace.config.experiments)
        },
        unmatched_events=round(stray.get("unmatched_events", 0)),
        dropped_slates=round(stray.get("dropped_slates", 0)),
    )


def judge(experiment: Experiment, totals: Mapping[VariantKey, float]) -> ExperimentResult:
    config, now = experiment.config, time.time()

    def total(variant: str, measure: str) -> float:
        return totals.get(VariantKey(experiment.key, variant, measure), 0.0)

    metric = config.metric or (
        "conversion" if any(total(v, "conversion") for v in config.variants) else "clicks"
    )
    samples = {
        name: Sample(round(total(name, "users")), total(name, metric), total(name, f"{metric} squared"))
        for name in config.variants
    }
    control, *others = samples
    comparisons = {name: inference.compare(samples[control], samples[name], len(others)) for name in others}
    variants = [
        VariantResult(
            name,
            config.variants[name],
            share,
            samples[name].users,
            samples[name].mean,
            *_lift(comparisons.get(name)),
        )
        for name, share in config.split.items()
    ]
    skewed = inference.skewed([each.users for each in variants], [each.share for each in variants])
    better = [name for name in others if comparisons[name].sign > 0]
    if skewed:
        winner = None
    elif better:
        winner = max(better, key=lambda name: samples[name].mean)
    else:
        winner = control if all(each.sign < 0 for each in comparisons.values()) else None
    state = "scheduled" if now < experiment.start else "running" if now < experiment.end else "ended"
    verdict = _verdict(variants, comparisons, _METRICS[metric], winner, skewed, state)
    return ExperimentResult(config.pipeline, state, metric, variants, winner, skewed, verdict)


def _verdict(
    variants: Sequence[VariantResult],
    comparisons: Mapping[str, Comparison],
    metric: str,
    winner: str | None,
    skewed: bool,
    state: str,
) -> str:
    control = variants[0].name
    if skewed:
        sizes = ", ".join(
            f"{each.name} has {each.users:,} for a share of {each.share:.0%}" for each in variants
        )
        return f"The split is skewed ({sizes}), so do not trust the figures. A variant may be failing."
    if state == "scheduled":
        return "It has not started."
    if min(each.users for each in variants) < inference.FEWEST_USERS and not winner:
        return f"Too few users to tell: each variant needs at least {inference.FEWEST_USERS}."
    opening = (
        f"The winner is {winner}." if winner else "No winner yet." if state == "running" else "No winner."
    )
    findings = [_finding(name, each, control) for name, each in comparisons.items()]
    return f"{opening} On {metric}, {'; '.join(findings)}."


def _finding(name: str, comparison: Comparison, control: str) -> str:
    span = " (between {:+.1%} and {:+.1%})".format(*comparison.interval) if comparison.interval else ""
    if not comparison.sign:
        return f"{name} cannot be told from {control}{span}"
    size = "" if comparison.lift is None else f"{abs(comparison.lift):.1%} "
    return f"{name} is {size}{'better' if comparison.sign > 0 else 'worse'} than {control}{span}"


def _lift(comparison: Comparison | None) -> tuple[float | None, ...]:
    return (comparison.standard_error, comparison.lift, *(comparison.interval or ())) if comparison else ()


def _row(day: str, pipeline: str, placement: str, amounts: Mapping[str, float]) -> ResultRow:
    return ResultRow(
        day,
        pipeline,
        placement,
        click_through=amounts["clicked_slates"] / max(amounts["slates"], 1),
        revenue=round(amounts["revenue"], 6),  # a sum of many floats gathers dust
        indirect_revenue=round(amounts["indirect_revenue"], 6),
        **{name: round(amounts[name]) for name in _COUNTS},
    )


def _date(day: int) -> str:
    return datetime.fromtimestamp(day * DAY, UTC).date().isoformat()
