"""Trains on a part of a workspace's events, and scores every way of serving on the rest."""

import time
from collections.abc import Iterator

import polars as pl
from threadpoolctl import threadpool_limits

from shortlist_engine.config import Config
from shortlist_engine.errors import InvalidInput
from shortlist_engine.offline.evaluation import trials
from shortlist_engine.offline.evaluation.baselines import baselines
from shortlist_engine.offline.evaluation.evaluator import Evaluator
from shortlist_engine.offline.evaluation.options import EvaluationOptions
from shortlist_engine.offline.evaluation.questions import Questions
from shortlist_engine.offline.evaluation.report import Evaluation, Kind, Row
from shortlist_engine.offline.training.fit import fit_snapshot
from shortlist_engine.offline.training.fitter import Fitter
from shortlist_engine.offline.training.reporter import Reporter
from shortlist_engine.pipeline.model import Model
from shortlist_engine.pipeline.plan import Plan, Planner
from shortlist_engine.pipeline.request import PipelineChoice
from shortlist_engine.registry.instances import to_train
from shortlist_engine.registry.plugins import PluginRegistry
from shortlist_engine.workspace import Workspace


def evaluate(
    workspace: Workspace,
    options: EvaluationOptions,
    test: pl.DataFrame | None = None,
    registry: PluginRegistry | None = None,
    reporter: Reporter | None = None,
) -> Evaluation:
    """`test` holds events, as `read_events` gives them, in place of a split. No snapshot is touched."""
    config, registry, reporter = workspace.config, registry or PluginRegistry(), reporter or Reporter()
    if test is not None and options.split:
        raise InvalidInput("give either a test file or a split, and not both")
    instances, planner = to_train(config, registry, options.only), Planner(config, registry)

    with reporter.stage("split the events"):
        if test is None:
            trial = trials.from_store(workspace.store.read(), config, options)
        else:
            trial = trials.from_file(workspace.store.read(), config, test)
        questions = Questions(trial, options.users, options.with_repeats)
    if not (questions.truths or questions.ratings):
        raise InvalidInput(
            f"nobody can be scored on the held-out events ({trial.how}): no user has both a history and a "
            "right answer among them; allow repeats, use another split or test file, or import more events"
        )

    earlier, later = trial.replay.earlier, trial.later
    fitter = Fitter(config.training, reporter)
    snapshot = fit_snapshot(earlier, trial.config, instances, fitter, options.only is None)
    notes = [f"Left out {name}: {why}." for name, why in snapshot.manifest.left_out.items()]
    with reporter.stage("score"), threadpool_limits(1, "blas"):
        evaluator = Evaluator(Model.restore(snapshot, registry), questions, options.k)
        rows = _rows(evaluator, planner, config, notes, reporter)

    evaluation = Evaluation(
        created=time.time(),
        held_out=trial.how,
        events={"trained on": len(earlier.events.items), "held out": len(later.events.items)},
        k=options.k,
        users=len(set(questions.users.tolist())),
        questions=len(questions.users),
        repeats=questions.repeats,
        skipped=questions.skipped,
        rows=rows,
        notes=notes + [f"Warning: {warning}." for warning in evaluator.warnings],
    )
    evaluation.save(workspace.directory)
    return evaluation


def ranker_chain(model: Model, name: str) -> list[str]:
    """The chain to try a ranker in. One that learns nothing adjusts the scores of the usual ones."""
    usual = [] if model.rankers[name].component.learned else model.defaults.rankers
    return list(dict.fromkeys([*usual, name]))


def _rows(
    evaluator: Evaluator, planner: Planner, config: Config, notes: list[str], reporter: Reporter
) -> list[Row]:
    model, rows = evaluator.model, []
    contenders = list(_contenders(model, config, evaluator.questions.repeats))
    default = Plan({}, {})
    for number, (label, kind, choice) in enumerate(contenders):
        reporter.progress(label, number / len(contenders))
        try:
            plan = planner.plan(model, choice)
        except InvalidInput as error:
            notes.append(f"Left out {label}: {error}.")
            continue
        default = plan if choice.name == "default" else default
        ratings = evaluator.ratings(model.generators[label]) if kind == "generator" else {}
        rows.append(Row(name=label, kind=kind, metrics=evaluator.pipeline(plan) | ratings))
    for name, ranked in baselines(evaluator.questions.replay, evaluator.questions.repeats).items():
        rows.append(Row(name=name, kind="baseline", metrics=evaluator.baseline(default, ranked)))
    return rows


def _contenders(model: Model, config: Config, repeats: bool) -> Iterator[tuple[str, Kind, PipelineChoice]]:
    """Each row's label and kind, then the pipeline and the choices of the request that it stands for."""
    for name in dict.fromkeys(["default", *config.pipelines]):
        yield name, "pipeline", PipelineChoice(name)
    chains = [ranker_chain(model, name) for name in model.rankers]
    for chain in [*chains, []] if len(model.generators) > 1 else chains:
        yield ",".join(chain) or "no ranker", "rankers", PipelineChoice("default", None, tuple(chain), ())
    for name, stage in model.generators.items():
        if stage.component.for_users and (repeats or not stage.component.repeats):
            yield name, "generator", PipelineChoice("default", (name,), (), ())
