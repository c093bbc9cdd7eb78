"""`shortlist serve`."""

from typing import Annotated

import typer

from shortlist_engine.cli.options import DEFAULT_DIRECTORY, Directory
from shortlist_engine.cli.printing import say


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 50051,
    http_port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="Serve the same API over HTTP on this port.")
    ] = None,
    workers: Annotated[
        int, typer.Option(min=0, max=256, help="Processes. 0 starts one for each usable core.")
    ] = 1,
    metrics_port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="Serve Prometheus metrics on this port.")
    ] = None,
    metrics_host: Annotated[
        str, typer.Option(help="The address for metrics, which need no key.")
    ] = "127.0.0.1",
    without_keys: Annotated[
        bool, typer.Option("--without-keys", help="Listen beyond loopback even with no API keys.")
    ] = False,
    directory: Directory = DEFAULT_DIRECTORY,
) -> None:
    """Serve the API until stopped."""
    from shortlist_engine.transport import supervisor
    from shortlist_engine.transport.port import Port
    from shortlist_engine.workspace import Workspace

    metrics = None if metrics_port is None else Port(metrics_host, metrics_port)
    http = None if http_port is None else Port(host, http_port, "--http-port")
    supervisor.serve(Workspace(directory), Port(host, port), http, workers, metrics, without_keys, say)
