"""Reads the trace of a run: the parts of each score, the history behind it, and why an item is absent."""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from itertools import count

import numpy as np

from shortlist.v1 import recommender_pb2 as pb
from shortlist_engine.api import Breakdown, Catalogue, Floats, Rows
from shortlist_engine.errors import PluginFailed
from shortlist_engine.pipeline.eligibility import Limits
from shortlist_engine.pipeline.model import Model
from shortlist_engine.pipeline.run import Outcome
from shortlist_engine.pipeline.score_cache import DETAILS
from shortlist_engine.pipeline.stage import Breach
from shortlist_engine.registry.instances import FALLBACK

_MOST_CAUSES = 5
_POPULAR = "Popular with other people."


def explain(
    model: Model,
    outcome: Outcome,
    limits: Limits,
    k: int,
    ids: Sequence[str],
    rerun: Callable[[Rows], Outcome],
) -> list[pb.Explanation]:
    """`rerun` runs the request again with more candidates, to score items that nothing proposed."""
    items = model.catalogue.ids.rows(ids).tolist()
    pooled = set(outcome.pool.items.tolist())
    objections = {item: limits.objection(model.availability, item) for item in set(items) - pooled - {-1}}
    objections[-1] = pb.ABSENCE_UNKNOWN_ITEM, "unknown item: it is not in the catalogue"

    found = _scored(model.catalogue, outcome, sorted(pooled.intersection(items)))
    ranks = dict(zip(outcome.pool.items[outcome.order].tolist(), count(1)))
    for item, explanation in found.items():
        _place(explanation, outcome, item, ranks.get(item, 0), k)
    if unproposed := sorted(item for item, objection in objections.items() if not objection):
        found |= _scored(model.catalogue, rerun(np.array(unproposed, np.int32)), unproposed)
        for item in unproposed:
            found[item].ClearField("sources")
            objections[item] = pb.ABSENCE_NOT_PROPOSED, "proposed by no generator"

    explanations = []
    for id, item in zip(ids, items, strict=True):
        explanation = found.get(item) or pb.Explanation()
        explanation.id = id
        if objection := objections.get(item):
            explanation.absence, explanation.absent_reason = objection
        explanations.append(explanation)
    return explanations


def title_of(catalogue: Catalogue, item: int) -> str:
    """What to call an item in front of a person."""
    columns = {name.lower(): column for name, column in catalogue.attributes.items() if column.kind == "text"}
    titles = (columns[name].get(item) for name in ("title", "name", "description") if name in columns)
    return next(filter(None, titles), catalogue.ids[item])[:200]


def _place(explanation: pb.Explanation, outcome: Outcome, item: int, rank: int, k: int) -> None:
    explanation.rank = rank
    if rank > k:
        explanation.absence = pb.ABSENCE_RANKED_LOWER
        explanation.absent_reason = f"ranked {rank} of {len(outcome.order)}, below the first {k}"
    elif not rank:
        rule = next(ruled.name for ruled in outcome.ruled if item not in outcome.pool.items[ruled.kept])
        explanation.absence = pb.ABSENCE_REMOVED_BY_RULE
        explanation.absent_reason = f"removed by the rule {rule}"


def _scored(catalogue: Catalogue, outcome: Outcome, items: list[int]) -> dict[int, pb.Explanation]:
    if not items:
        return {}
    positions = _positions(outcome.pool.items, np.array(items, np.int32))
    baseline, parts = _contributions(outcome, positions)
    names, values = list(parts), np.array(list(parts.values())).T
    sources = outcome.pool.sources_of(positions)
    weights = _weights(outcome, parts, sources)
    shares = _shares(outcome, outcome.pool.items[positions], weights)
    history, title = outcome.cache.query.items.tolist(), cache(partial(title_of, catalogue))
    id_of = cache(catalogue.ids.__getitem__)
    signals, heft = list(weights), np.array(list(weights.values())).T

    explanations = {}
    rows = _largest_first(values), _largest_first(shares, _MOST_CAUSES), _largest_first(heft)
    for item, score, by, own, causes, voices in zip(
        items, outcome.scores[positions].tolist(), sources, *rows, strict=True
    ):
        explanations[item] = explanation = pb.Explanation(score=score, baseline=baseline, sources=by)
        add = explanation.contributions.add
        for at, value in own:
            add(name=names[at], value=value)
        for at, share in causes:
            explanation.causes.add(id=id_of(history[at]), share=share)
        titles = [title(history[at]) for at, share in causes[:2] if share >= causes[0][1] / 2]
        explanation.sentence = _sentence(outcome, [signals[at] for at, _ in voices], titles, by)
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
        try:
            split = stage.component.explain(outcome.cache.query, candidates, positions, stage.params)
            if (
                split.values.shape != (len(positions), len(split.names))
                or not np.isfinite(split.values).all()
            ):
                raise Breach("its explanation is not a finite array of (items, names)")
        except Exception as error:
            raise PluginFailed(f"ranker {stage.failure(error)}") from None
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
) -> dict[str, np.ndarray]:
    """How much each generator's signal speaks for each item: what it added, and a little for proposing it."""
    generators = outcome.cache.generators
    weights: dict[str, np.ndarray] = {}
    for name, values in parts.items():
        if name.partition(".")[0] in generators:
            signal = name.removesuffix(f".{DETAILS}")
            weights[signal] = weights.get(signal, 0) + np.maximum(values, 0)
    little = 0.02 * sum(weights.values(), np.zeros(len(sources))) + 1e-9
    for name in outcome.pool.lists:
        weights[name] = weights.get(name, 0) + little * [name in each for each in sources]
    return weights


def _shares(outcome: Outcome, items: Rows, weights: dict[str, np.ndarray]) -> Floats:
    """(items, history) each history item's share of the evidence, over the signals that matter."""
    history = outcome.cache.query.items
    evidence = np.zeros((len(items), len(history)), np.float32)
    personal = {
        s: w for s, w in weights.items() if outcome.cache.generators[s.partition(".")[0]].component.personal
    }
    most = np.max([np.zeros(len(items)), *personal.values()], axis=0)
    for signal, weight in personal.items():
        if len(rows := (weight > 0.5 * most).nonzero()[0]):
            seen, credit = outcome.cache.credit(signal, items[rows])
            credit = np.maximum(credit, 0)
            credit *= weight[rows, None] / (credit.sum(axis=1, keepdims=True) + 1e-30)
            evidence[rows[:, None], _positions(history, seen)] += credit
    return evidence / (evidence.sum(axis=1, keepdims=True) + np.float32(1e-30))


def _sentence(outcome: Outcome, signals: list[str], titles: list[str], sources: list[str]) -> str:
    """The words of the generator that weighs most and has something to say."""
    for signal in signals:
        reason = outcome.cache.generators[signal.partition(".")[0]].component.reason
        if titles or "{items}" not in reason:
            return reason.replace("{items}", " and ".join(titles))
    return _POPULAR if FALLBACK in sources and outcome.fallback else "You might also like this."
