import shutil
import tomllib
from typing import ClassVar

import numpy as np
import pytest

from shortlist_engine.api import DenseScores, Generator, Settings
from shortlist_engine.cli import main
from shortlist_engine.errors import InvalidInput, NotReady
from shortlist_engine.offline.evaluation import trials
from shortlist_engine.offline.evaluation.options import EvaluationOptions
from shortlist_engine.offline.tuning.budget import Budget, seconds_in
from shortlist_engine.offline.tuning.tune import tune
from shortlist_engine.registry.plugins import PluginRegistry
from shortlist_engine.testing.data import fill
from shortlist_engine.workspace import Workspace


class Dial(Generator):
    """Popularity times `sign`, which is the wrong way round by default. `idle` does nothing."""

    name = "dial"
    space: ClassVar = {"sign": (-1.0, 1.0), "idle": (1, 100)}
    fitted_on: ClassVar = []

    class Config(Settings):
        sign: float = -1
        idle: int = 1

    @classmethod
    def fit(cls, data, config, run):
        cls.fitted_on.append(data)
        if 0.3 < config.sign < 0.6:
            raise FloatingPointError
        return {"scores": config.sign * data.catalogue.popularity}

    def score(self, query, params):
        return DenseScores(self.state["scores"])


class Endless(Dial):
    """Its fit goes on for ever by a clock of its own."""

    name = "endless"
    seconds = 0

    @classmethod
    def fit(cls, data, config, run):
        while config.sign != -1:
            cls.seconds += 1
            run.progress(0.5)
        return super().fit(data, config, run)


@pytest.fixture(scope="module")
def skewed(tmp_path_factory):
    directory, rng = tmp_path_factory.mktemp("skewed"), np.random.default_rng(0)
    chances = 1 / np.arange(1, 81)
    chosen = (rng.choice(80, 8, replace=False, p=chances / chances.sum()) for _ in range(200))
    with Workspace(directory) as workspace:
        fill(workspace.store, [(f"u{u}", f"i{i}") for u, items in enumerate(chosen) for i in items])
    return directory


@pytest.fixture
def tuned(skewed, tmp_path):
    def search(config="", only=("dial",), seconds=600, most_trials=8):
        shutil.copytree(skewed, tmp_path, dirs_exist_ok=True)
        (tmp_path / "shortlist.toml").write_text(config)
        with Workspace(tmp_path) as workspace:
            return list(tune(workspace, Budget(seconds), only, most_trials, PluginRegistry([Dial, Endless])))

    return search


def test_it_finds_a_better_setting_though_some_trials_fail(tuned):
    [finding] = tuned()
    assert finding.settings["sign"] > 0
    assert finding.after > 2 * finding.before


def test_what_the_config_sets_is_left_alone_and_what_gains_nothing_is_not_kept(tuned):
    [finding] = tuned("[generators.dial]\nsign = -0.5")
    assert finding.trials > 0
    assert finding.settings == {}


def test_it_never_fits_on_what_evaluate_holds_out(tuned, tmp_path):
    tuned(most_trials=1)
    with Workspace(tmp_path) as workspace:
        test = trials.from_store(workspace.store.read(), workspace.config, EvaluationOptions())
    fitted_on = Dial.fitted_on[-1].likes
    assert test.later.likes.nnz > 0 == fitted_on.multiply(test.later.likes).nnz
    assert fitted_on.nnz < test.replay.earlier.likes.nnz


def test_the_budget_ends_a_fit_that_would_never_end(tuned, monkeypatch):
    monkeypatch.setattr("shortlist_engine.offline.tuning.budget.monotonic", lambda: Endless.seconds)
    [finding] = tuned(only=["endless"], seconds=30)
    assert (finding.trials, finding.settings) == (0, {})


def test_a_ranker_is_tuned_too(tuned):
    findings = tuned(only=["item_knn", "logistic"], most_trials=1)
    assert [(each.name, each.trials) for each in findings] == [("item_knn", 1), ("logistic", 1)]


def test_nothing_to_search_or_too_few_users_is_refused(tuned, tmp_path):
    with pytest.raises(InvalidInput, match="nothing to tune"):
        tuned("[generators.dial]\nsign = 1\nidle = 1")
    with Workspace(tmp_path / "tiny") as workspace, pytest.raises(NotReady, match="import more events"):
        fill(workspace.store, "u1:A u1:B u1:C u2:A u2:B")
        next(tune(workspace, Budget(60)))


@pytest.mark.parametrize("text", ["10", "0s", "-1m", "soon", ""])
def test_a_budget_needs_a_length_and_a_unit(text):
    assert seconds_in("1.5h") == seconds_in("90m") == 5400
    with pytest.raises(InvalidInput, match="90s, 10m"):
        seconds_in(text)


@pytest.mark.parametrize("flags", [[], ["--dry-run"]])
def test_the_command_writes_what_it_found(skewed, tmp_path, monkeypatch, capsys, flags):
    monkeypatch.setattr("shortlist_engine.offline.tuning.tune.PluginRegistry", lambda: PluginRegistry([Dial]))
    shutil.copytree(skewed, tmp_path, dirs_exist_ok=True)
    (config := tmp_path / "shortlist.toml").touch()
    with pytest.raises(SystemExit, match="0"):
        main(["tune", "--only", "dial", "--trials", "4", f"--dir={tmp_path}", *flags])
    written = tomllib.loads(config.read_text())
    assert "with sign = " in capsys.readouterr().out
    assert written == {} if flags else written["generators"]["dial"]["sign"] > 0
