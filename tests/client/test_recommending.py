import asyncio
import inspect
import subprocess
import sys

import numpy as np
import pytest

from shortlist import AsyncClient, Client, InvalidArgument


def test_a_slate_is_a_sequence_of_items_with_its_provenance(any_client):
    slate = any_client.rank(user="0", k=3, attributes=["kind"], exclude=["nonesuch"])
    assert len(slate) == 3
    assert slate.ids == [item.id for item in slate] == [slate[0].id, *(item.id for item in slate[1:])]
    assert all(item.attributes == {"kind": "tent"} and item.sources for item in slate)
    assert slate.unknown_items == ["nonesuch"]
    assert slate.snapshot_id and slate.recommendation_id.startswith("default:")
    assert not slate.fallback and slate.warnings == []


def test_an_unknown_user_gets_a_labelled_fallback(any_client):
    slate = any_client.generate(user="stranger", k=2)
    assert slate.fallback and slate.fallback_reason in repr(slate)


def test_the_options_reach_the_engine(any_client):
    rank = any_client.rank
    assert set(rank(0, filter={"price": {"lt": 2}, "kind": ["pan"]}).ids) == {"pan0", "pan1"}
    assert rank(0, allow=[]).ids == []
    assert rank(0, allow={"tent0"}).ids == []
    assert rank(0, allow={"tent0"}, allow_repeats=True).ids == ["tent0"]
    assert set(rank(0, candidates=np.array(["pan1", "tent7"])).ids) == {"pan1", "tent7"}
    assert rank(0, generators=["item_knn"], rankers=[], rules=[], k=1)[0].sources == ["item_knn"]
    assert rank(history=["pan1", {"item": "pan2", "type": "purchase"}], k=1)[0].id.startswith("pan")
    assert rank(0, pipeline="fast").recommendation_id.startswith("fast:")
    first = rank(0, k=4)
    assert not set(first.ids) & set(rank(0, k=4, page_token=first.next_page_token).ids)


def test_an_explanation_adds_up_or_says_why_the_item_is_absent(any_client):
    best = any_client.rank(user="0")[0]
    served, seen = any_client.explain(user="0", items=[best.id, "tent0"])
    assert served.baseline + sum(part.value for part in served.contributions) == pytest.approx(
        best.score, abs=1e-4
    )
    assert (served.absence, served.absent_reason) == ("", "")
    assert seen.absence == "seen" and seen.absent_reason


def test_ratings_and_similar_users_come_back_in_order(any_client):
    assert [rating.id for rating in any_client.predict_ratings(0, ["pan3", "tent9"])] == ["pan3", "tent9"]
    assert [int(user.id) % 2 for user in any_client.similar_users(0, k=3)] == [0, 0, 0]


def test_rank_many_takes_more_queries_than_fit_a_call(any_client):
    queries = [*(user % 48 for user in range(1001)), {"history": ["pan1"], "k": 1}]
    slates = any_client.rank_many(queries, k=2, generators=["item_knn"], exclude=iter(["tent5"]))
    assert [len(slate) for slate in slates] == [2] * 1001 + [1]
    assert slates[960] == any_client.rank(0, k=2, generators=["item_knn"], exclude=["tent5"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"history": "tent1"}, "history must be a list, not str"),
        ({"generators": "wmf"}, "generators must be a list"),
        ({"exclude": [1.5]}, "each of exclude must be a string"),
        ({"user": ["1"]}, "user must be a string"),
        ({"filter": "price<3"}, "filter must be a dict"),
        ({"filter": {"price": object()}}, r"filter\['price'\] cannot be object"),
        ({"history": [{"item": "a", "stars": 5}]}, 'history .* no "stars" field'),
        ({"k": "3"}, "k cannot be"),
        ({"k": 2**40}, "k cannot be"),
        ({"user": "\ud800"}, "user cannot be"),
        ({"limit": 3}, "unknown argument 'limit'; valid: .*history"),
        ({"k": 0}, "k"),
        ({"generators": ["nonesuch"]}, "valid: .*item_knn"),
    ],
)
def test_a_slip_is_named(any_client, arguments, message):
    with pytest.raises(InvalidArgument, match=message):
        any_client.rank(**arguments)


def test_answers_print_as_tables_and_turn_into_frames(client):
    client.patch_items([{"item": "pan1", "score": 7, "title": "\x1b[2Jwok"}])
    slate = client.rank(0, candidates=["pan1"], attributes=["*"])
    assert repr(slate).splitlines()[1].split()[:2] == ["id", "score"]
    assert "wok" in repr(slate) and "\x1b" not in repr(slate)
    for frame in (slate.to_pandas(), slate.to_polars()):
        assert (frame["id"][0], frame["score"][0], frame["item_score"][0]) == ("pan1", slate[0].score, 7)
    assert list(client.rank(0, allow=[]).to_pandas()["id"]) == []
    assert list(client.explain(0, k=2).to_polars()["rank"]) == [1, 2]


def test_the_async_client_has_the_same_methods_and_answers(address, client):
    names = [name for name in dir(Client) if not name.startswith("_") and name != "over"]
    assert all(inspect.iscoroutinefunction(getattr(AsyncClient, name)) for name in names)
    made_outside_the_loop = AsyncClient(address)

    async def ask():
        async with made_outside_the_loop as other:
            await other.record_stream([{"user": "new", "item": "pan1"}])
            with pytest.raises(InvalidArgument):
                await other.rank(k=-1)
            return await asyncio.gather(*(other.rank("new") for _ in range(200)))

    assert asyncio.run(ask()) == [client.rank("new")] * 200


def test_the_sdk_imports_nothing_of_the_engine():
    code = "import shortlist, sys; print({'shortlist_engine', 'numpy', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
