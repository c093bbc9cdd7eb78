"""Trains two towers in PyTorch, exports them to ONNX, and prints the config that serves them.

    pip install torch onnxscript
    shortlist export events events.csv
    python examples/pytorch_towers.py events.csv towers >> shortlist.toml   # the one in the data directory
    shortlist train

The contract that the towers keep is in docs/algorithms/two_tower.md.
"""

import argparse
import csv
import json
from collections import defaultdict
from pathlib import Path

import torch
from torch import Tensor, nn

SIZE, HISTORY = 32, 20


class ItemTower(nn.Module):
    def __init__(self, count: int) -> None:
        super().__init__()
        # Row `count` is for an item that is not in the list. It stays zero, so that item is never proposed.
        self.embedding = nn.Embedding(count + 1, SIZE, padding_idx=count)

    def forward(self, items: Tensor) -> Tensor:
        return nn.functional.normalize(self.embedding(items), dim=-1)


class QueryTower(nn.Module):
    """Pools the history by attention, and reads that beside the latest item."""

    def __init__(self) -> None:
        super().__init__()
        self.attention = nn.Linear(SIZE, 1)
        self.layers = nn.Sequential(nn.Linear(2 * SIZE, 128), nn.ReLU(), nn.Linear(128, SIZE))

    def forward(self, history: Tensor, weights: Tensor) -> Tensor:
        """(..., n, SIZE) and (..., n) give (..., 1, SIZE): one head."""
        shares = self.attention(history).tanh().exp() * weights.unsqueeze(-1)
        pooled = (shares * history).sum(-2, keepdim=True) / shares.sum(-2, keepdim=True).clamp(min=1e-9)
        return self.layers(torch.cat([pooled, history[..., -1:, :]], -1))


def read(path: Path) -> tuple[list[str], Tensor]:
    """The item ids; and for each event but a user's first, its history's padded rows and then its own."""
    rows, sequences = {}, defaultdict(list)
    with path.open(newline="", encoding="utf-8") as file:
        for event in csv.DictReader(file):
            sequences[event["user"]].append(rows.setdefault(event["item"], len(rows)))
    padded = ([len(rows)] * HISTORY + sequence for sequence in sequences.values())
    windows = [each[at : at + HISTORY + 1] for each in padded for at in range(1, len(each) - HISTORY)]
    return list(rows), torch.tensor(windows)


def train(windows: Tensor, count: int, epochs: int) -> tuple[QueryTower, ItemTower]:
    query_tower, item_tower = QueryTower(), ItemTower(count)
    optimiser = torch.optim.Adam([*query_tower.parameters(), *item_tower.parameters()], lr=0.01)
    for _ in range(epochs):
        for batch in windows[torch.randperm(len(windows))].split(512):
            history, targets = batch[:, :-1], batch[:, -1]
            queries = query_tower(item_tower(history), (history < count).float())[:, 0]
            optimiser.zero_grad()
            nn.functional.cross_entropy(queries @ item_tower(torch.arange(count)).T, targets).backward()
            optimiser.step()
    return query_tower.eval(), item_tower.eval()


def export(tower: nn.Module, inputs: dict[str, Tensor], output: str, path: Path) -> None:
    """The first axis of every input has to be left open."""
    n = torch.export.Dim("n")
    shapes = {name: {0: n} for name in inputs}
    torch.onnx.export(
        tower, (), path, kwargs=inputs, output_names=[output], dynamic_shapes=shapes, verbose=False
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("events", type=Path, help="a CSV with the columns user and item, oldest first")
    parser.add_argument("folder", type=Path, help="where to write the towers")
    parser.add_argument("--epochs", type=int, default=10)
    arguments = parser.parse_args()

    torch.manual_seed(0)
    ids, windows = read(arguments.events)
    query_tower, item_tower = train(windows, len(ids), arguments.epochs)

    folder = arguments.folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    files = {"query_tower": "query.onnx", "item_tower": "item.onnx", "item_ids": "item_ids.json"}
    paths = {setting: folder / name for setting, name in files.items()}
    export(
        query_tower, {"history": torch.ones(3, SIZE), "weights": torch.ones(3)}, "query", paths["query_tower"]
    )
    export(item_tower, {"items": torch.zeros(3, dtype=torch.int64)}, "vectors", paths["item_tower"])
    paths["item_ids"].write_text(json.dumps(ids))

    print(f"\n[generators.two_tower]\nhistory = {HISTORY}")
    for setting, path in paths.items():
        print(f"{setting} = {json.dumps(str(path), ensure_ascii=False)}")


if __name__ == "__main__":
    main()
