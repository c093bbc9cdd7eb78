"""The data health report, as `import`, `train` and `status` print it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from shortlist_engine.cli.printing import say, show_table
from shortlist_engine.errors import counted

if TYPE_CHECKING:
    from shortlist_engine.data.health import Health


def show_health(health: Health) -> None:
    if not health.events:
        return
    looked_at = f"{'a sample of ' * health.sampled}{counted(health.events, 'events')}"
    say()
    say(f"Data health, on {looked_at}:{'' if health.findings else ' nothing stands out.'}")
    for finding in health.findings:
        say(f"  {finding}")
    if any(each.type for each in health.types):
        rows = [
            (
                each.type or "(none)",
                f"{each.events:,}",
                each.taken_for if each.known else f"{each.taken_for} (unknown type)",
                f"{each.weight:g}",
            )
            for each in health.types
        ]
        show_table(("type", "events", "taken for", "weight"), rows, ("events", "weight"))
    if not all(each.known for each in health.types):
        say('To say what an unknown type is, put `types = { NAME = "purchase" }` under [events].')
