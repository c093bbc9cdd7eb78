"""The calls of the Admin service. They return the messages of admin.proto as they are."""

import warnings
from collections.abc import Iterable

from shortlist.errors import NotReady
from shortlist.steps import Call, Steps, method
from shortlist.v1 import admin_pb2 as pb
from shortlist.values import as_id, as_ids

_POLL_SECONDS = 0.25


class Administering:
    @method
    def status(self) -> Steps[pb.GetStatusResponse]:
        """What the store holds, the active snapshot, and any problems."""
        return (yield Call("GetStatus", pb.GetStatusRequest()))

    @method
    def data_health(self) -> Steps[pb.GetDataHealthResponse]:
        """What each event type was taken for, and what looks wrong with the stored events."""
        return (yield Call("GetDataHealth", pb.GetDataHealthRequest()))

    @method
    def plugins(self) -> Steps[pb.ListPluginsResponse]:
        """The installed plugins, and those that failed to load."""
        return (yield Call("ListPlugins", pb.ListPluginsRequest()))

    @method
    def start_training(self, only: Iterable[str] = ()) -> Steps[pb.Training]:
        """Start a training on the server, and return at once."""
        return (yield from _start(only))

    @method
    def training(self) -> Steps[pb.Training]:
        """How the latest training is going."""
        return (yield Call("GetTraining", pb.GetTrainingRequest())).training

    @method
    def train(self, only: Iterable[str] = ()) -> Steps[pb.Training]:
        """Train on the server and wait for the end. If it fails, raise NotReady with the cause."""
        training = yield from _start(only)
        while training.state == pb.Training.STATE_RUNNING:
            training = (yield Call("GetTraining", pb.GetTrainingRequest(), delay=_POLL_SECONDS)).training
        if training.state != pb.Training.STATE_SUCCEEDED:
            raise NotReady(f"the training failed: {training.report}")
        if training.held_back:
            warnings.warn(f"the new snapshot is not active: {training.held_back}", stacklevel=2)
        return training

    @method
    def snapshots(self) -> Steps[list[pb.Snapshot]]:
        """The snapshots, newest first."""
        return list((yield Call("ListSnapshots", pb.ListSnapshotsRequest())).snapshots)

    @method
    def activate(self, snapshot_id: str) -> Steps[pb.Snapshot]:
        """Serve this snapshot."""
        request = pb.ActivateSnapshotRequest(id=as_id(snapshot_id, "snapshot_id"))
        return (yield Call("ActivateSnapshot", request)).snapshot

    @method
    def roll_back(self) -> Steps[pb.Snapshot]:
        """Serve the snapshot before the active one."""
        return (yield Call("RollBackSnapshot", pb.RollBackSnapshotRequest())).snapshot

    @method
    def prune(self, keep: int | None = None) -> Steps[list[str]]:
        """Delete all but the newest snapshots and the active one. Return the ids of those deleted."""
        return list((yield Call("PruneSnapshots", pb.PruneSnapshotsRequest(keep=keep))).ids)

    @method
    def results(self, days: int | None = None) -> Steps[pb.GetResultsResponse]:
        """What the served slates led to, over all time or the last `days`, and each experiment's verdict."""
        return (yield Call("GetResults", pb.GetResultsRequest(days=days)))


def _start(only: Iterable[str]) -> Steps[pb.Training]:
    return (yield Call("StartTraining", pb.StartTrainingRequest(only=as_ids(only, "only")))).training
