"""The Admin service."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime
from importlib.metadata import version
from typing import TYPE_CHECKING

from google.protobuf.json_format import ParseDict

from shortlist.v1 import admin_pb2 as pb
from shortlist.values import fill
from shortlist_engine import limits
from shortlist_engine.errors import InvalidInput, Unavailable
from shortlist_engine.offline.results.report import results
from shortlist_engine.transport.problems import of_engine, problems
from shortlist_engine.transport.trainer import Trainer

if TYPE_CHECKING:
    from shortlist_engine.serving.engine import Engine


class Admin:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._workspace = engine.workspace
        self.trainer = Trainer(engine.workspace)

    def get_status(self, request: pb.GetStatusRequest) -> pb.GetStatusResponse:
        status = pb.GetStatusResponse(
            version=version("shortlist"),
            counts=self._workspace.store.counts(),
            problems=of_engine(self._engine) | problems(self._workspace),
        )
        with suppress(Unavailable):  # which is among the problems
            if active := self._active():
                status.snapshot.CopyFrom(active)
        return status

    def get_data_health(self, request: pb.GetDataHealthRequest) -> pb.GetDataHealthResponse:
        from shortlist_engine.offline.health import of_store  # A server needs Polars for nothing else.

        return pb.GetDataHealthResponse(
            **of_store(self._workspace).model_dump(exclude={"inferred", "shares"})
        )

    def list_plugins(self, request: pb.ListPluginsRequest) -> pb.ListPluginsResponse:
        registry = self._engine.registry
        response = pb.ListPluginsResponse(problems=registry.problems)
        for name, plugin in registry.plugins.items():
            message = response.plugins.add(
                name=name,
                kind=plugin.role,
                package=plugin.package,
                version=plugin.version,
                summary=plugin.summary,
            )
            fill(message.settings, plugin.cls.Config.model_json_schema(), "settings")
            fill(message.params, plugin.cls.Params.model_json_schema(), "params")
        return response

    def start_training(self, request: pb.StartTrainingRequest) -> pb.StartTrainingResponse:
        names = ",".join(request.only)
        limits.check("the length of `only`", len(names), limits.TEXT_LENGTH // 4)
        if not names.isprintable() or not all(request.only):
            raise InvalidInput("`only` must hold the names of components")
        return pb.StartTrainingResponse(training=self.trainer.start(names))

    def get_training(self, request: pb.GetTrainingRequest) -> pb.GetTrainingResponse:
        training = self.trainer.latest()
        if training.state == pb.Training.STATE_SUCCEEDED:
            self._engine.refresh()  # so that the caller's next call finds the new models
        return pb.GetTrainingResponse(training=training)

    def list_snapshots(self, request: pb.ListSnapshotsRequest) -> pb.ListSnapshotsResponse:
        return pb.ListSnapshotsResponse(snapshots=self._snapshots())

    def activate_snapshot(self, request: pb.ActivateSnapshotRequest) -> pb.ActivateSnapshotResponse:
        self._workspace.snapshots.activate(request.id)
        self._engine.refresh()
        return pb.ActivateSnapshotResponse(snapshot=self._active())

    def roll_back_snapshot(self, request: pb.RollBackSnapshotRequest) -> pb.RollBackSnapshotResponse:
        self._workspace.snapshots.rollback()
        self._engine.refresh()
        return pb.RollBackSnapshotResponse(snapshot=self._active())

    def prune_snapshots(self, request: pb.PruneSnapshotsRequest) -> pb.PruneSnapshotsResponse:
        keep = request.keep if request.HasField("keep") else self._workspace.config.training.keep
        if keep < 1:
            raise InvalidInput("keep must be at least 1")
        ids = self._workspace.snapshots.prune(keep, before=self._workspace.store.last_erasure())
        return pb.PruneSnapshotsResponse(ids=ids)

    def get_results(self, request: pb.GetResultsRequest) -> pb.GetResultsResponse:
        days = request.days if request.HasField("days") else None
        return ParseDict(asdict(results(self._workspace, days)), pb.GetResultsResponse())

    def _snapshots(self) -> list[pb.Snapshot]:
        active = self._workspace.snapshots.active()
        return [
            pb.Snapshot(
                id=manifest.id,
                create_time=datetime.fromtimestamp(manifest.created, UTC),  # type: ignore[arg-type]
                active=manifest.id == active,
                components=list(manifest.components),
                validation=manifest.validation,
                held_back=manifest.held_back or "",
            )
            for manifest in reversed(self._workspace.snapshots.manifests())
        ]

    def _active(self) -> pb.Snapshot | None:
        return next((snapshot for snapshot in self._snapshots() if snapshot.active), None)
