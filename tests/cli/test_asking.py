import json


def test_the_default_page_is_a_home_page(shortlist, trained_shop, shop):
    code, printed = shortlist("page", shop.showcase.user, "--dir", trained_shop)
    headings = [line.split()[0] for line in printed.splitlines()[2:]]
    assert code == 0 and headings == ["buy_again", "home", *["category:"] * 3, "trending", "new_in"]


def test_a_page_and_a_search_agree_with_the_server(shortlist, trained_shop, shop_client):
    rows = "--row", "fast", "--row", '{"by": "brand", "rows": 2}'
    listed = json.loads(shortlist("page", "shopper-7", *rows, "--json", "--dir", trained_shop)[1])
    page = shop_client.page("shopper-7", [{"pipeline": "fast"}, {"by": "brand", "rows": 2}])
    assert [(s["value"], [item["id"] for item in s["items"]]) for s in listed] == [
        (s.value, s.ids) for s in page
    ]

    found = json.loads(shortlist("recommend", "--text", "tripod", "--json", "--dir", trained_shop)[1])
    assert [item["id"] for item in found["items"]] == shop_client.rank(text="tripod").ids
    assert found["matches"] == 3


def test_a_row_that_is_not_json_is_refused(shortlist, trained_shop):
    code, printed = shortlist("page", "--row", "{by: brand}", "--dir", trained_shop)
    assert code and "--row is not JSON" in printed
