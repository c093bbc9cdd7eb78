"""The quality of every installed ranker that trains by default, on the same candidates.

pip install ./examples/shortlist-lambdamart
python -m benchmarks.rankers [DATA_SET ...]
"""

import sys
import tempfile

from benchmarks.datasets import LOADERS
from shortlist_engine.files import import_events, read_events
from shortlist_engine.offline.evaluation.evaluate import evaluate
from shortlist_engine.offline.evaluation.options import EvaluationOptions
from shortlist_engine.registry.plugins import PluginRegistry
from shortlist_engine.workspace import Workspace

GENERATORS = ["item_knn", "wmf", "association", "popular"]


def main() -> None:
    rankers = [name for name, plugin in PluginRegistry().of("ranker").items() if plugin.cls.default]
    for name in sys.argv[1:] or ["beauty", "ml-1m"]:
        benchmark = LOADERS[name]()
        options = EvaluationOptions(k=benchmark.k, only=GENERATORS + rankers)
        with tempfile.TemporaryDirectory() as folder, Workspace(folder) as workspace:
            import_events(workspace.store, benchmark.train)
            evaluation = evaluate(workspace, options, read_events(benchmark.test)[0])
        print(f"{name}: NDCG@{benchmark.k} on {evaluation.users:,} users")
        for row in evaluation.rows:
            print(f"  {row.kind:10} {row.name:20} {row.metrics['ndcg']}", flush=True)


if __name__ == "__main__":
    main()
