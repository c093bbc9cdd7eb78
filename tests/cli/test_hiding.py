def test_postage_fees_and_write_offs_are_reported_and_kept_out(served, shortlist, tmp_path):
    titles = {
        "POST": "Postage",
        "FEE": "Bank charges",
        "tin": "Postage stamp tin",
        "mug": "Mug",
        "X": "Broken",
    }
    events = [
        {"user": f"u{n}", "item": id, "value": -1 if id == "X" else 2} for id in titles for n in range(3)
    ]
    client = served(events, only=["popular"], items={id: {"title": title} for id, title in titles.items()})
    [finding] = [each for each in client.data_health().findings if "postage" in each.text]
    assert sorted(finding.examples) == ["FEE", "POST", "X"]

    code, printed = shortlist("hide", "--non-products", "--dry-run", "--dir", tmp_path)
    assert code == 0 and "Bank charges" in printed and len(client.rank()) == 5
    assert "Hid 3 items" in shortlist("hide", "--non-products", "--dir", tmp_path)[1]
    assert sorted(client.rank().ids) == ["mug", "tin"]
    shortlist("hide", "FEE", "--undo", "--dir", tmp_path)
    assert client.get_items(["FEE"]) == {"FEE": {"hidden": False, "title": "Bank charges"}}


def test_an_item_that_only_events_name_can_be_hidden_and_an_unknown_one_cannot(served, shortlist, tmp_path):
    client = served("u:A u:B u:C", only=["popular"])
    assert shortlist("hide", "A", "--dir", tmp_path)[0] == 0
    assert client.rank().ids == ["B", "C"]
    code, printed = shortlist("hide", "B", "Z", "--dir", tmp_path)
    assert code and "unknown item 'Z'" in printed and client.rank().ids == ["B", "C"]
