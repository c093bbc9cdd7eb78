"""The calls of the Recommender service."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Unpack

from shortlist.errors import InvalidArgument
from shortlist.queries import GenerateOptions, PageOptions, QueryOptions, RankOptions, Row, build
from shortlist.results import Audience, Explanations, Ratings, SimilarUsers, Slate
from shortlist.steps import Call, Steps, method
from shortlist.v1 import recommender_pb2 as pb
from shortlist.values import Id, as_many, as_mapping

# Well under the server's limits, so that no one call holds a worker for long.
_BATCH_REQUESTS = 200
_BATCH_ITEMS = 50_000
_BATCH_BYTES = 4 << 20


class Recommending:
    @method
    def generate(
        self, user: Id | None = None, *, timeout: float | None = None, **options: Unpack[GenerateOptions]
    ) -> Steps[Slate]:
        """Candidates from the generators, with no ranker or rule: 100, unless given k."""
        return Slate((yield Call("Generate", build(pb.GenerateRequest(), user=user, **options), timeout)))

    @method
    def rank(
        self, user: Id | None = None, *, timeout: float | None = None, **options: Unpack[RankOptions]
    ) -> Steps[Slate]:
        """A slate from a whole pipeline: 10 items, or all of your `candidates`, unless given k."""
        return Slate((yield Call("Rank", build(pb.RankRequest(), user=user, **options), timeout)))

    @method
    def page(
        self,
        user: Id | None = None,
        rows: Iterable[Row] = (),
        *,
        timeout: float | None = None,
        **options: Unpack[PageOptions],
    ) -> Steps[list[Slate]]:
        """The slates of a page, with no item twice. A row holds `rank`'s arguments, `by` and `rows`."""
        request = build(pb.PageRequest(), user=user, **options)
        for row in as_many(rows, "rows"):
            build(request.rows.add(), **as_mapping(row, "each row"))
        return list(map(Slate, (yield Call("Page", request, timeout)).slates))

    @method
    def explain(
        self,
        user: Id | None = None,
        items: Iterable[Id] | None = None,
        *,
        timeout: float | None = None,
        **options: Unpack[RankOptions],
    ) -> Steps[Explanations]:
        """Why `rank`, with the same arguments, scores or leaves out `items`; by default, its slate."""
        request = build(pb.ExplainRequest(), items=items)
        build(request.request, user=user, **options)
        return Explanations((yield Call("Explain", request, timeout)))

    @method
    def rank_many(
        self,
        queries: Iterable[Id | Mapping[str, object]],
        *,
        timeout: float | None = None,
        **shared: Unpack[RankOptions],
    ) -> Steps[list[Slate]]:
        """A slate for each query: a user's id, or a dict of `rank`'s arguments over the shared ones."""
        # An iterator would be used up by the first query.
        common = {name: list(v) if isinstance(v, Iterator) else v for name, v in shared.items()}
        batches, items, size = [pb.BatchRankRequest()], 0, 0
        for query in as_many(queries, "queries"):
            own = query if isinstance(query, Mapping) else {"user": query}
            request = build(pb.RankRequest(), **{**common, **own})
            wanted, length = request.k or len(request.candidates.values) or 10, request.ByteSize()
            items, size, held = items + wanted, size + length, len(batches[-1].requests)
            if held and (held == _BATCH_REQUESTS or items > _BATCH_ITEMS or size > _BATCH_BYTES):
                batches.append(pb.BatchRankRequest())
                items, size = wanted, length
            batches[-1].requests.append(request)
        slates: list[Slate] = []
        for batch in batches:
            try:
                slates += map(Slate, (yield Call("BatchRank", batch, timeout)).responses)
            except InvalidArgument as error:
                where = f" (counting after the first {len(slates):,} queries)" if slates else ""
                raise InvalidArgument(f"{error}{where}") from None
        return slates

    @method
    def predict_ratings(
        self,
        user: Id | None = None,
        items: Iterable[Id] = (),
        *,
        generator: str | None = None,
        timeout: float | None = None,
        **options: Unpack[QueryOptions],
    ) -> Steps[Ratings]:
        """The ratings that the user would give. It needs a generator that can tell, such as rating_mf."""
        request = build(pb.PredictRatingsRequest(), user=user, items=items, generator=generator, **options)
        return Ratings((yield Call("PredictRatings", request, timeout)))

    @method
    def similar_users(
        self,
        user: Id | None = None,
        *,
        k: int | None = None,
        generator: str | None = None,
        timeout: float | None = None,
        **options: Unpack[QueryOptions],
    ) -> Steps[SimilarUsers]:
        """The users most like this one. It needs a generator that can tell, such as user_knn."""
        request = build(pb.FindSimilarUsersRequest(), user=user, k=k, generator=generator, **options)
        return SimilarUsers((yield Call("FindSimilarUsers", request, timeout)))

    @method
    def audience(
        self, item: Id, k: int | None = None, *, allow_repeats: bool = False, timeout: float | None = None
    ) -> Steps[Audience]:
        """The users most likely to take an item: 100, unless given k."""
        request = build(pb.FindAudienceRequest(allow_repeats=bool(allow_repeats)), item=item, k=k)
        return Audience((yield Call("FindAudience", request, timeout)))
