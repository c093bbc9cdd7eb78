"""Reads the trace of a run: the parts of each score, the history behind it, and why an item is absent."""

from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import count

import numpy as np

from shortlist_engine import limits
from shortlist_engine.api import Breakdown, Catalogue, Floats, Rows
from shortlist_engine.pipeline.context import RequestContext
from shortlist_engine.pipeline.outcome import Outcome
from shortlist_engine.pipeline.plan import Plan
from shortlist_engine.pipeline.reasons import Reasons
from shortlist_engine.pipeline.request import Request
from shortlist_engine.pipeline.results import Absence, Explanation
from shortlist_engine.pipeline.run import answer
from shortlist_engine.pipeline.signals import Signal, View
from shortlist_engine.pipeline.stage import ContractError

_MOST_CAUSES = 5


def explain(
    context: RequestContext, plan: Plan, request: Request, item_ids: Sequence[str]
) -> tuple[list[Explanation], Outcome]:
    """An explanation for each of `item_ids`, or for each item of the slate if there are none."""
    catalogue = context.model.catalogue
    context.rows("items", item_ids, limits.EXPLAINED_ITEMS)  # which notes the unknown ones
    outcome, constraints = answer(context, plan, request)
    ids = list(item_ids) or catalogue.ids.take(outcome.top()[0])
    limits.check("the number of items to explain", len(ids), limits.EXPLAINED_ITEMS)
    items = catalogue.ids.rows(ids).tolist()
    pooled = set(outcome.pool.items.tolist())
    objections = {item: constraints.objection(item) for item in set(items) - pooled - {-1}}
    objections[-1] = Absence.UNKNOWN_ITEM, "unknown item: it is not in the catalogue"

    found = _scored(catalogue, outcome, sorted(pooled.intersection(items)))
    ranks = dict(zip(outcome.pool.items[outcome.order].tolist(), count(1)))
    for item, explanation in found.items():
        _place(explanation, outcome, item, ranks.get(item, 0))
    if unproposed := sorted(item for item, objection in objections.items() if not objection):
        # The request runs again with these among its candidates, to find the scores that they would have.
        again, _ = answer(context, plan, request, also=np.array(unproposed, np.int32))
        found |= _scored(catalogue, again, unproposed)
        for item in unproposed:
            found[item].sources = []
            objections[item] = Absence.NOT_PROPOSED, "proposed by no generator"

    explanations = []
    for id, item in zip(ids, items, strict=True):
        explanation = found.get(item) or Explanation()
        explanation.id = id
        if objection := objections.get(item):
            explanation.absence, explanation.absent_reason = objection
        explanations.append(explanation)
    return explanations, outcome


def _place(explanation: Explanation, outcome: Outcome, item: int, rank: int) -> None:
    explanation.rank = rank
    if rank > outcome.k:
        explanation.absence = Absence.RANKED_LOWER
        explanation.absent_reason = f"ranked {rank} of {len(outcome.order)}, below the first {outcome.k}"
    elif not rank:
        rule = next((each.name for each in outcome.ruled if item not in outcome.pool.items[each.kept]), None)
        explanation.absence = Absence.REMOVED_BY_RULE if rule else Absence.VARIANT
        explanation.absent_reason = f"removed by the rule {rule}" if rule else "another variant comes first"


def _scored(catalogue: Catalogue, outcome: Outcome, items: list[int]) -> dict[int, Explanation]:
    if not items:
        return {}
    positions = _positions(outcome.pool.items, np.array(items, np.int32))
    baseline, parts = _contributions(outcome, positions)
    names, values = list(parts), np.array(list(parts.values())).T
    sources = outcome.pool.sources_of(positions)
    weights = _weights(outcome, parts, sources)
    reasons = Reasons(outcome, outcome.pool.items[positions])
    shares = _shares(outcome, reasons, len(items), weights)
    shares *= outcome.model.availability.passing().mask[outcome.query.items]  # a hidden item is never named
    history, id_of = outcome.query.items.tolist(), cache(catalogue.ids.__getitem__)
    scores, chances = outcome.scores[positions].tolist(), outcome.probabilities(positions)
    signals, heft = list(weights), np.array(list(weights.values())).T

    explanations = {}
    rows = _largest_first(values), _largest_first(shares, _MOST_CAUSES), _largest_first(heft)
    for place, (item, by, own, causes, voices) in enumerate(zip(items, sources, *rows, strict=True)):
        explanations[item] = Explanation(
            score=scores[place],
            baseline=baseline,
            sources=by,
            contributions=[(names[at], value) for at, value in own],
            causes=[(id_of(history[at]), share) for at, share in causes],
            sentence=reasons.sentence(place, [signals[at] for at, _ in voices], by),
            probability=None if chances is None else float(chances[place]),
        )
    return explanations


def _positions(among: Rows, items: Rows) -> Rows:
    order = among.argsort()
    return order[among.searchsorted(items, sorter=order)].astype(np.int32)


def _largest_first(matrix: np.ndarray, most: int | None = None) -> list[list[tuple[int, float]]]:
    """For each row, the columns and values that are not zero, by size."""
    order = (-abs(matrix)).argsort(axis=1)[:, :most]
    rows = zip(order.tolist(), matrix[np.arange(len(order))[:, None], order].tolist(), strict=True)
    return [[pair for pair in zip(columns, values, strict=True) if pair[1]] for columns, values in rows]


def _contributions(outcome: Outcome, positions: Rows) -> tuple[float, dict[str, np.ndarray]]:
    """The baseline, and each named part of the scores at `positions`."""
    splits = []
    for stage, candidates, _ in outcome.ranked:
        with stage.required():
            split = stage.component.explain(outcome.query, candidates, positions, stage.params)
            if (
                split.values.shape != (len(positions), len(split.names))
                or not np.isfinite(split.values).all()
            ):
                raise ContractError("its explanation is not a finite array of (items, names)")
        splits.append(split)
    if all(split.carry for split in splits):  # else nothing is left of the generators' own scores
        splits.insert(0, Breakdown(outcome.pool.names, outcome.pool.parts(positions)))

    baseline = 0.0
    parts: dict[str, np.ndarray] = {}
    for split in splits:
        baseline = split.carry * baseline + split.baseline
        parts = {name: split.carry * values for name, values in parts.items() if split.carry}
        groups, members = _grouping(tuple(split.names))
        for group, values in zip(groups, members @ split.values.T, strict=True):
            parts[group] = parts[group] + values if group in parts else values
    for ruled in outcome.ruled:
        if ruled.boosts is not None:
            parts[ruled.name] = parts.get(ruled.name, 0) + ruled.boosts[positions]
    return baseline, parts


@lru_cache(64)
def _grouping(names: tuple[str, ...]) -> tuple[list[str], np.ndarray]:
    """The groups of names like `group:form`, and (groups, names) ones where a name is in a group."""
    own = [name.partition(":")[0] for name in names]
    groups = list(dict.fromkeys(own))
    return groups, np.equal.outer(groups, own).astype(float)


def _weights(
    outcome: Outcome, parts: dict[str, np.ndarray], sources: list[list[str]]
) -> dict[Signal, np.ndarray]:
    """How much each generator's signal speaks for each item: what it added, and a little for proposing it."""
    signals = {name: Signal(name) for name in outcome.cache.generators} | outcome.model.features.signals
    weights: dict[Signal, np.ndarray] = {}
    for name, values in parts.items():
        if signal := signals.get(name):
            signal = Signal(signal.generator) if signal.view is View.DETAILS else signal
            weights[signal] = weights.get(signal, 0) + np.maximum(values, 0)
    little = 0.02 * sum(weights.values(), np.zeros(len(sources))) + 1e-9
    for name in outcome.pool.lists:
        weights[Signal(name)] = weights.get(Signal(name), 0) + little * [name in each for each in sources]
    return weights


def _shares(outcome: Outcome, reasons: Reasons, count: int, weights: dict[Signal, np.ndarray]) -> Floats:
    """(items, history) each history item's share of the evidence, over the signals that matter."""
    history = outcome.query.items
    evidence = np.zeros((count, len(history)), np.float32)
    personal = {s: w for s, w in weights.items() if outcome.cache.generators[s.generator].component.personal}
    most = np.max([np.zeros(count), *personal.values()], axis=0)
    for signal, weight in personal.items():
        if len(rows := (weight > 0.5 * most).nonzero()[0]):
            seen, credit = reasons.credit(signal)
            credit = np.maximum(credit[rows], 0)
            credit *= weight[rows, None] / (credit.sum(axis=1, keepdims=True) + 1e-30)
            evidence[rows[:, None], _positions(history, seen)] += credit
    return evidence / (evidence.sum(axis=1, keepdims=True) + np.float32(1e-30))
