"""`shortlist train`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

import typer

from shortlist_engine.cli.options import DEFAULT_DIRECTORY, Directory, names
from shortlist_engine.cli.printing import complain, say, show_progress, show_table
from shortlist_engine.training.reporter import Reporter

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
    """Fit generators and rankers on the stored data, and serve them from now on."""
    from shortlist_engine.host import Host
    from shortlist_engine.training.train import train as run
    from shortlist_engine.workspace import Workspace

    host = Host()
    for problem in host.problems:
        complain(problem, "warning")
    with Workspace(directory) as workspace:
        manifest, held_back = run(workspace, host, None if only is None else names(only), Shown())
    say()
    show_manifest(manifest)
    if held_back:
        say(f"Snapshot {manifest.id} is saved but not active: {held_back}.")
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
    say(f"Data: {counted(manifest.counts)}; {_pairs(manifest.choices)}.")
    draws = ", ".join(f"{count} from {name}" for name, count in defaults.candidates.items() if count)
    ranked = f", ranked by {' then '.join(defaults.rankers)}" if defaults.rankers else ""
    say(
        f"Default pipeline: {draws}{ranked}."
        + (f" Held-out NDCG@20: {score('default')}." if score("default") else "")
    )


def counted(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {what}" for what, count in counts.items())


def _pairs(values: Mapping[str, Any]) -> str:
    def text(value: Any) -> str:
        if isinstance(value, dict):
            return f"({_pairs(value)})"
        return (
            ("no", "yes")[value]
            if isinstance(value, bool)
            else f"{value:.3g}"
            if isinstance(value, float)
            else str(value)
        )

    return ", ".join(f"{name}: {text(value)}" for name, value in values.items())
