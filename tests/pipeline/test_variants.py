import pytest

MUGS = ["mug", *(f"mug-{n:03}" for n in range(150))]


@pytest.fixture
def client(served):
    items = {id: {"variant_of": "mug", "title": "Mug"} for id in MUGS[1:]}
    items |= {id: {"title": id} for id in ("mug", "tea", "pot", "tray")}
    items |= {id: {"variant_of": "cups", "title": "Cup"} for id in ("cup-a", "cup-b")}
    events = [(f"u{n}", item) for n in range(3) for item in ("tea", *MUGS)]
    events += [("v", item) for item in ("tea", "pot", "cup-a", "cup-b", "tray")]
    return served(events, only=["item_knn", "popular"], items=items)


def products(ids):
    return sorted(id.partition("-")[0] for id in ids)


def test_variants_take_one_place_and_the_slate_is_still_filled(client):
    everything = ["cup", "mug", "pot", "tray"]
    assert products(client.rank(history=["tea"], k=4).ids) == everything
    assert products(client.generate(history=["tea"], generators=["item_knn"]).ids) == everything
    assert products(id for slate in client.page(None, [{"k": 1}] * 6) for id in slate.ids) == sorted(
        [*everything, "tea"]
    )
    first = client.rank(history=["tea"], k=2)
    rest = client.rank(history=["tea"], page_token=first.next_page_token)
    assert products(first.ids + rest.ids) == everything
    assert len(client.rank(text="mug")) == 1
    assert len(client.rank(candidates=["cup-a", "cup-b"])) == 2


def test_no_variant_is_on_the_page_of_another(client):
    for anchor in ("mug", "mug-007"):
        for pipeline in ("default", "similar_items", "bought_together"):
            assert "mug" not in products(client.rank(history=[anchor], pipeline=pipeline).ids)
    assert client.explain(history=["cup-a"], items=["cup-b"])[0].absence == "variant"
    assert sorted(why.absence for why in client.explain(items=["cup-a", "cup-b"])) == ["", "variant"]


def test_a_pinned_variant_is_the_one_kept_and_writes_count_at_once(client):
    params = {"editorial": {"pin": [{"items": ["mug-099"], "position": 3}]}}
    assert client.rank(history=["tea"], rules=["editorial"], params=params).ids.index("mug-099") == 2
    client.upsert_items([{"item": "cups"}, {"item": "tray", "variant_of": "pot"}])
    assert len(client.rank(history=["tea"])) == 3


def test_numbers_name_products_too(served):
    client = served(
        "u:1 u:2 u:3 u:4", only=["popular"], items={"2": {"variant_of": 1}, "3": {"variant_of": 1}}
    )
    assert client.rank().ids == ["1", "4"]
