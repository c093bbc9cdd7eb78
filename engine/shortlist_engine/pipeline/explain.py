"""Reads the trace of a run: the parts of each score, the history behind it, and why an item is absent."""

from collections.abc import Callable, Sequence

import numpy as np

from shortlist.v1 import recommender_pb2 as pb
from shortlist_engine.api import Catalogue, Floats, Rows
from shortlist_engine.errors import PluginFailed
from shortlist_engine.instances import FALLBACK
from shortlist_engine.pipeline.eligibility import Limits
from shortlist_engine.pipeline.model import Model
from shortlist_engine.pipeline.run import Outcome
from shortlist_engine.pipeline.stage import Breach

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
    objections = {item: limits.objection(model.stock, item) for item in set(items) - pooled - {-1}}
    objections[-1] = pb.ABSENCE_UNKNOWN_ITEM, "unknown item: it is not in the catalogue"

    found = _scored(model.catalogue, outcome, sorted(pooled.intersection(items)))
    for item, explanation in found.items():
        _place(explanation, outcome, item, k)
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


def _place(explanation: pb.Explanation, outcome: Outcome, item: int, k: int) -> None:
    position = np.argmax(outcome.pool.items == item)
    if len(places := np.flatnonzero(outcome.order == position)):
        explanation.rank = rank = int(places[0]) + 1
        if rank > k:
            explanation.absence = pb.ABSENCE_RANKED_LOWER
            explanation.absent_reason = f"ranked {rank} of {len(outcome.order)}, below the first {k}"
    else:
        rule = next(ruled.name for ruled in outcome.ruled if position not in ruled.kept)
        explanation.absence, explanation.absent_reason = (
            pb.ABSENCE_REMOVED_BY_RULE,
            f"removed by the rule {rule}",
        )


def _scored(catalogue: Catalogue, outcome: Outcome, items: list[int]) -> dict[int, pb.Explanation]:
    if not items:
        return {}
    by_item = np.argsort(outcome.pool.items)
    positions = by_item[np.searchsorted(outcome.pool.items, items, sorter=by_item)].astype(np.int32)
    baseline, parts = _contributions(outcome, positions)
    names, values = list(parts), np.column_stack(list(parts.values()))
    sources = outcome.pool.sources_of(positions)
    weights = _weights(outcome, parts, sources)
    shares = _shares(outcome, outcome.pool.items[positions], weights)
    history, titles = outcome.opinions.query.items, {}

    explanations = {}
    for row, item in enumerate(items):
        explanations[item] = explanation = pb.Explanation(
            score=outcome.scores[positions[row]], baseline=baseline, sources=sources[row]
        )
        for name, value in sorted(
            zip(names, values[row].tolist(), strict=True), key=lambda part: -abs(part[1])
        ):
            if value:
                explanation.contributions.add(name=name, value=value)
        causes = [at for at in np.argsort(-shares[row])[:_MOST_CAUSES].tolist() if shares[row, at] > 0]
        for at in causes:
            explanation.causes.add(id=catalogue.ids[history[at]], share=shares[row, at])
        named = [at for at in causes[:2] if shares[row, at] >= shares[row, causes[0]] / 2]
        titles |= {at: title_of(catalogue, history[at]) for at in named if at not in titles}
        by_weight = sorted((s for s in weights if weights[s][row] > 0), key=lambda s: -weights[s][row])
        explanation.sentence = _sentence(outcome, by_weight, [titles[at] for at in named], sources[row])
    return explanations


def _contributions(outcome: Outcome, positions: Rows) -> tuple[float, dict[str, np.ndarray]]:
    """The baseline, and each named part of the scores at `positions`."""
    baseline = 0.0
    parts = dict(zip(outcome.pool.names, outcome.pool.parts(positions).T.astype(float), strict=True))
    for stage, candidates, _ in outcome.ranked:
        try:
            split = stage.component.explain(outcome.opinions.query, candidates, positions, stage.params)
            if (
                split.values.shape != (len(positions), len(split.names))
                or not np.isfinite(split.values).all()
            ):
                raise Breach("its explanation is not a finite array of (items, names)")
        except Exception as error:
            raise PluginFailed(f"ranker {stage.failure(error)}") from None
        baseline = split.carry * baseline + split.baseline
        parts = {name: split.carry * values for name, values in parts.items() if split.carry}
        for name, values in zip(split.names, split.values.T.astype(float), strict=True):
            group = name.partition(":")[0]
            parts[group] = parts.get(group, 0) + values
    for ruled in outcome.ruled:
        if ruled.boosts is not None:
            parts[ruled.name] = parts.get(ruled.name, 0) + ruled.boosts[positions]
    return baseline, parts


def _weights(
    outcome: Outcome, parts: dict[str, np.ndarray], sources: list[list[str]]
) -> dict[str, np.ndarray]:
    """How much each generator's signal speaks for each item: what it added, and a little for proposing it."""
    generators = outcome.opinions.generators
    weights = {
        name: np.maximum(values, 0) for name, values in parts.items() if name.partition(".")[0] in generators
    }
    little = 0.02 * sum(weights.values(), np.zeros(len(sources))) + 1e-9
    for name in outcome.pool.lists:
        weights[name] = weights.get(name, 0) + little * [name in each for each in sources]
    return weights


def _shares(outcome: Outcome, items: Rows, weights: dict[str, np.ndarray]) -> Floats:
    """(items, history) each history item's share of the evidence, over the signals that matter."""
    history = outcome.opinions.query.items
    evidence = np.zeros((len(items), len(history)), np.float32)
    personal = {
        s: w
        for s, w in weights.items()
        if outcome.opinions.generators[s.partition(".")[0]].component.personal
    }
    most = np.max([np.zeros(len(items)), *personal.values()], axis=0)
    by_item = np.argsort(history)
    for signal, weight in personal.items():
        if len(rows := np.flatnonzero(weight > 0.25 * most)):
            seen, credit = outcome.opinions.credit(signal, items[rows])
            credit = np.maximum(credit, 0)
            credit *= weight[rows, None] / (credit.sum(axis=1, keepdims=True) + 1e-30)
            evidence[rows[:, None], by_item[np.searchsorted(history, seen, sorter=by_item)]] += credit
    return evidence / (evidence.sum(axis=1, keepdims=True) + np.float32(1e-30))


def _sentence(outcome: Outcome, signals: list[str], titles: list[str], sources: list[str]) -> str:
    """The words of the generator that weighs most and has something to say."""
    for signal in signals:
        reason = outcome.opinions.generators[signal.partition(".")[0]].component.reason
        if titles or "{items}" not in reason:
            return reason.replace("{items}", " and ".join(titles))
    return _POPULAR if FALLBACK in sources and outcome.fallback else "You might also like this."
