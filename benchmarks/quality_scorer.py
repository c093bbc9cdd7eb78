"""The quality benchmark's own scorer. It shares no code with the product."""

import polars as pl


def score(recommended: pl.DataFrame, test: pl.DataFrame, k: int) -> dict[str, float]:
    """From rows of user, item and rank. Every test user counts, with 0 if they were given nothing."""
    test = test.select("user", "item").unique()
    slates = recommended.filter(pl.col("rank") <= k)
    if any(slates.select("user", column).is_duplicated().any() for column in ("item", "rank")):
        raise ValueError("a user was given an item twice, or two items at one rank")

    def gain(rank: pl.Expr) -> pl.Expr:
        return (1 / (rank + 1).log(2)).sum()

    users = (
        test.with_columns(best=pl.int_range(1, pl.len() + 1).over("user"))
        .join(slates, on=["user", "item"], how="left")
        .group_by("user")
        .agg(
            hit_rate=pl.col("rank").is_not_null().any(),
            recall=pl.col("rank").is_not_null().mean(),
            ndcg=gain(pl.col("rank")) / gain(pl.col("best").filter(pl.col("best") <= k)),
        )
    )
    scores = users.select(
        pl.col("hit_rate", "recall", "ndcg").mean(), ndcg_margin=1.96 * pl.col("ndcg").std() / pl.len().sqrt()
    )
    return {name: round(value or 0.0, 5) for name, value in scores.row(0, named=True).items()}
