"""`shortlist train`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated

import typer

from shortlist_engine.cli.health import show_health
from shortlist_engine.cli.opening import opened
from shortlist_engine.cli.options import DEFAULT_DIRECTORY, Directory, names
from shortlist_engine.cli.printing import complain, say, show_progress, show_table, tally
from shortlist_engine.offline.training.reporter import Reporter

if TYPE_CHECKING:
    from shortlist_engine.snapshots import Manifest


class Shown(Reporter):
    def started(self, stage: str) -> None:
        self._stage = stage
        show_progress(stage)

    def progress(self, task: str, done: float) -> None:
        show_progress(f"{self._stage}: {task} {done:.0%}")

    def finished(self, stage: str) -> None:
        show_progress("")
        say(f"{self.seconds[stage]:7.1f} s  {stage}")


def train(
    only: Annotated[str | None, typer.Option(metavar="A,B", help="Fit just these components.")] = None,
    directory: Directory = DEFAULT_DIRECTORY,
) -> None:
    """Fit generators and rankers on the stored data. They serve unless they are much worse."""
    from shortlist_engine.offline.training.train import train as run
    from shortlist_engine.registry.plugins import PluginRegistry

    registry = PluginRegistry()
    for problem in registry.problems:
        complain(problem, "warning")
    with opened(directory) as workspace:
        manifest, held_back = run(workspace, registry, None if only is None else names(only), Shown())
    say()
    show_manifest(manifest)
    if manifest.health:
        show_health(manifest.health)
    if held_back:
        complain(f"snapshot {manifest.id} is saved but not active: {held_back}", "warning")
    else:
        say(f"Snapshot {manifest.id} is active.")


def show_manifest(manifest: Manifest) -> None:
    def score(name: str) -> str:
        return f"{manifest.validation[name]:.4f}" if name in manifest.validation else ""

    rows = [
        (
            name,
            fitted.role,
            f"{fitted.seconds:.1f}",
            score(name),
            _pairs({key: fitted.settings[key] for key in fitted.chosen} | fitted.notes),
        )
        for name, fitted in manifest.components.items()
    ]
    show_table(
        ("component", "kind", "seconds", "NDCG@20", "chosen and measured"), rows, ("seconds", "NDCG@20")
    )
    say()
    for name, why in manifest.left_out.items():
        say(f"Left out {name}: {why}.")
    defaults = manifest.defaults
    say(f"Data: {tally(manifest.counts)}; {_pairs(manifest.choices)}.")
    draws = ", ".join(f"{count} from {name}" for name, count in defaults.candidates.items() if count)
    ranked = f", ranked by {' then '.join(defaults.rankers)}" if defaults.rankers else ""
    say(
        f"Default pipeline: {draws}{ranked}."
        + (f" Held-out NDCG@20: {score('default')}." if score("default") else "")
    )


def _pairs(values: Mapping[str, object]) -> str:
    return ", ".join(f"{name}: {_text(value)}" for name, value in values.items())


def _text(value: object) -> str:
    match value:
        case dict():
            return f"({_pairs(value)})"
        case bool():
            return "yes" if value else "no"
        case float():
            return f"{value:.3g}"
    return str(value)
