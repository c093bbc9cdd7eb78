"""`shortlist demo`."""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from shortlist_engine.cli.asking import home_rows, show_explanation, show_page
from shortlist_engine.cli.printing import say, show_table
from shortlist_engine.cli.training import train
from shortlist_engine.errors import InvalidInput

_MISTYPED = "sleping bag"


def demo(
    directory: Annotated[
        Path | None, typer.Option("--dir", file_okay=False, help="Keep the shop in this new data directory.")
    ] = None,
    week: Annotated[
        bool, typer.Option("--simulate-week", help="Also simulate a week of shoppers, and show the results.")
    ] = False,
) -> None:
    """Try it all on a generated shop. Imports, trains, serves, and fills a shop's pages."""
    if directory:
        _show(directory, week)
        say(f"The shop is in {directory}. Try `shortlist serve --dir {directory}`.")
        return
    with tempfile.TemporaryDirectory() as folder:
        _show(Path(folder), week)
    say("Next: `shortlist demo --dir shop` keeps the shop, and `shortlist import events FILE` takes yours.")


def _show(directory: Path, week: bool) -> None:
    from shortlist import Client
    from shortlist.queries import Row
    from shortlist_engine.cli.demo_shop import generate_shop
    from shortlist_engine.serving.engine import Engine
    from shortlist_engine.transport import serve_in_thread
    from shortlist_engine.workspace import Workspace

    shop = generate_shop()
    user, cause, effect = shop.showcase
    with Workspace(directory) as workspace:
        counts = workspace.store.counts()
        if counts["sequence"] and (counts["events"], counts["items"]) != (len(shop.events), len(shop.items)):
            raise InvalidInput(f"{directory} holds other data; give the demo a new directory")
        shop.import_into(workspace.store)
        say(f"Imported a generated shop: {len(shop.events):,} events on {len(shop.items)} products.")
        say("Training. The first run also compiles the kernels.")
        train(directory=directory)

        engine = Engine(workspace)
        engine.refresh(warm=False)
        with serve_in_thread(engine) as address, Client(address, timeout=120) as client:
            taken = shop.events.filter(user=user)["item"].unique(maintain_order=True)
            say()
            say(f"Serving on {address}. {user} likes {' and '.join(shop.user_tastes[user])}, and has seen:")
            say("  " + ", ".join(map(engine.title, taken)))

            _heading("Generate: candidates, and who proposed them")
            rows = [(engine.title(item.id), ", ".join(item.sources)) for item in client.generate(user, k=5)]
            show_table(("product", "sources"), rows)

            _heading("Rank: the slate to show")
            slate, reasons = client.rank(user, k=5), client.explain(user, k=5)
            table = [
                (engine.title(item.id), f"{item.probability or 0:.1%}", why.sentence)
                for item, why in zip(slate, reasons, strict=True)
            ]
            show_table(("product", "chance", "why"), table, ("chance",))

            _heading("Explain: the parts of one score")
            show_explanation(client.explain(user, [effect])[0], engine.title)

            _heading("Page: a home page in one call, with no product twice")
            home = home_rows(engine)
            show_page(home, client.page(user, home), engine.title)

            _heading(f"Page: the rows beside {engine.title(cause)}")
            beside: list[Row] = [{"pipeline": name, "k": 3} for name in ("bought_together", "similar_items")]
            show_page(beside, client.page(user, beside, history=[cause]), engine.title)

            _heading(f"Search: {_MISTYPED!r}")
            say("; ".join(map(engine.title, client.rank(user, text=_MISTYPED).ids)))
            say()
    if week:
        from shortlist_engine.cli.simulating import show_simulated_week

        show_simulated_week(directory, shop)


def _heading(text: str) -> None:
    say()
    say(f"== {text}")
