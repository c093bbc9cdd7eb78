"""The RMSE of `rating_mf` on ML-100K's five folds, plain and with the films' attributes.

python -m benchmarks.ratings
"""

from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.datasets import DATA
from shortlist_engine.api import Dataset, Run
from shortlist_engine.testing import dataset
from shortlist_plugins.generators.rating_mf import RatingMF

TARGET = 0.925
MODELS = {"plain": RatingMF.Config(content_factors=0), "hybrid": RatingMF.Config()}


def read_ratings(path: Path) -> pl.DataFrame:
    columns = {"user": pl.String, "item": pl.String, "rating": pl.Float64, "time": pl.Float64}
    return pl.read_csv(path, separator="\t", has_header=False, schema=columns)


def read_films(folder: Path) -> dict[str, dict]:
    films = {}
    for line in (folder / "u.item").read_text("latin-1").splitlines():
        item, title, date, _, _, *flags = line.split("|")
        genres = [f"genre {at}" for at, flag in enumerate(flags) if flag == "1"]
        films[item] = {"title": title, "genres": genres} | ({"year": int(date[-4:])} if date else {})
    return films


def rmse(data: Dataset, config: RatingMF.Config, test: pl.DataFrame) -> float:
    model, errors = RatingMF(RatingMF.fit(data, config, Run()), config), []
    for user, items, ratings in test.group_by("user").agg("item", "rating").iter_rows():
        query = data.query(data.user_ids.find(user))
        errors.extend(model.predict_ratings(query, data.catalogue.ids.rows(items)) - ratings)
    return float(np.sqrt(np.mean(np.square(errors))))


def fold_errors(folder: Path) -> dict[str, list[float]]:
    films, errors = read_films(folder), {name: [] for name in MODELS}
    for fold in range(1, 6):
        data = dataset(read_ratings(folder / f"u{fold}.base"), items=films)
        for name, config in MODELS.items():
            errors[name].append(rmse(data, config, read_ratings(folder / f"u{fold}.test")))
    return errors


if __name__ == "__main__":
    for name, errors in fold_errors(DATA / "ml-100k").items():
        folds = " ".join(f"{error:.4f}" for error in errors)
        print(f"{name:7} mean RMSE {np.mean(errors):.4f} (target {TARGET}); folds {folds}")
