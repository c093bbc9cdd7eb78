"""Users' own ONNX towers."""

import json
import subprocess
import sys
from pathlib import Path

import onnx
import pytest

from shortlist_engine.api import InvalidInput, Run
from shortlist_engine.testing import dataset
from shortlist_plugins.generators.two_tower import TwoTower

ITEMS = {id: {"image": [x, y] + [0] * 6} for id, x, y in (("A", 1, 0), ("B", 0.9, 0.2), ("C", 0, 1))}
BY_IMAGE = """g (float[n, 8] "attribute.image") => (float[n, 2] vectors) <int64[2] first = {0, 1}> {
    kept = Gather<axis = 1>("attribute.image", first)
    vectors = Identity(kept) }"""
BY_ID = """g (int64[n] items) => (float[n, 2] vectors) <float[3, 2] table = {1, 0, 2, 0, 0, 0}> {
    vectors = Gather(table, items) }"""
MEAN = "g (float[n, 2] history) => (float[1, 2] query) { query = ReduceMean<axes = [0]>(history) }"


def written(folder, query=MEAN, item=BY_IMAGE, ids=None):
    paths = {"query_tower": str(folder / "query.onnx"), "item_tower": str(folder / "item.onnx")}
    for path, text in zip(paths.values(), (query, item), strict=True):
        onnx.save(onnx.parser.parse_model('<ir_version: 8, opset_import: ["": 17]>' + text), path)
    if ids is not None:
        (folder / "ids.json").write_text(json.dumps(ids))
        paths["item_ids"] = str(folder / "ids.json")
    return paths


def toml(settings):
    return "\n".join(["[generators.two_tower]", *(f"{name} = {value!r}" for name, value in settings.items())])


def test_they_are_served_from_the_snapshot_and_take_new_items(served, serve, tmp_path):
    paths = written(tmp_path)
    served("u:A", toml(paths), ["two_tower"], items=ITEMS)
    for path in paths.values():
        Path(path).unlink()
    client = serve(tmp_path)
    client.upsert_items([{"item": "N", "image": [3] + [0] * 7}, {"item": "blank"}])
    assert [(item.id, round(item.score, 3)) for item in client.rank(user="u", k=2)] == [("N", 3), ("B", 0.9)]
    assert client.explain(user="u", items=["B"])[0].score == pytest.approx(0.9)


def test_items_are_numbered_as_the_towers_list_has_them(served, tmp_path):
    client = served("u:A", toml(written(tmp_path, item=BY_ID, ids=["C", "A"])), ["two_tower"], items=ITEMS)
    assert [(item.id, item.score) for item in client.rank(user="u") if "two_tower" in item.sources] == [
        ("C", 2)
    ]


def test_a_users_attribute_is_fed_by_name_and_is_zero_when_missing_or_of_the_wrong_type(served, tmp_path):
    query = """g (float[n, 2] history, float[1] "attribute.age") => (float[1, 2] query) {
        mean = ReduceMean<axes = [0]>(history)
        query = Add(mean, "attribute.age") }"""
    client = served(
        "u:A", toml(written(tmp_path, query)), ["two_tower"], items=ITEMS, users={"u": {"age": 10}}
    )
    askers = {"user": "u"}, {"history": ["A"]}, {"history": ["A"], "user_attributes": {"age": "old"}}
    assert [client.rank(**asker)[0].score for asker in askers] == pytest.approx([11.9, 0.9, 0.9])


@pytest.mark.parametrize(
    ("towers", "message"),
    [
        (
            {"query": MEAN.replace("history", "clicks")},
            r"among history float32\[n, 2\].*found clicks float32\[n, 2\]",
        ),
        (
            {"query": MEAN.replace("[n, 2]", "[50, 2]")},
            r"history float32\[n, 2\].*found history float32\[50, 2\]",
        ),
        ({"query": MEAN.replace("2]", "3]")}, r"history float32\[n, 2\].*found history float32\[n, 3\]"),
        ({"query": MEAN.replace("float", "double")}, r"float32.*found history float64"),
        ({"query": MEAN.replace("query", "out")}, r"output query float32\[1, 2\]; found out float32\[1, 2\]"),
        (
            {"query": "g (float[n, 2] history) => (float[n, 2] query) { query = Abs(history) }"},
            r"\[1, 2\]; found",
        ),
        ({"item": BY_IMAGE.replace("Identity", "Log")}, "item_tower.*not finite"),
        ({"item": BY_ID}, r"item_tower.*among attribute.image float32\[n, 8\]; found items"),
        ({"item": BY_ID, "ids": ["A", "x", "y", "z"]}, "item_tower.*failed to run"),
        ({"item": BY_ID, "ids": ["x"]}, "item_ids.*none of its ids"),
        ({"item": BY_ID, "ids": [1, 2]}, "item_ids.*list of distinct strings"),
    ],
)
def test_a_breach_of_the_contract_is_refused_with_what_was_expected_and_found(tmp_path, towers, message):
    with pytest.raises(InvalidInput, match=message):
        TwoTower.fit(dataset("u:A", items=ITEMS), TwoTower.Config(**written(tmp_path, **towers)), Run())


@pytest.mark.parametrize("content", [None, b"", b"not a model"])
def test_a_file_that_is_missing_or_no_model_is_refused(tmp_path, content):
    paths = written(tmp_path) | {"query_tower": str(tmp_path / "other.onnx")}
    if content is not None:
        (tmp_path / "other.onnx").write_bytes(content)
    with pytest.raises(InvalidInput, match=r"query_tower = .*other\.onnx.*cannot be loaded"):
        TwoTower.fit(dataset("u:A", items=ITEMS), TwoTower.Config(**paths), Run())


def test_towers_from_the_pytorch_example_are_served(served, tmp_path):
    pytest.importorskip("torch")
    pytest.importorskip("onnxscript")
    events = [(f"u{user}", f"i{(user + step) % 20}") for user in range(100) for step in range(5)]
    (tmp_path / "events.csv").write_text("\n".join(["user,item", *map(",".join, events)]))
    script = Path(__file__).parents[4] / "examples/pytorch_towers.py"
    command = [sys.executable, script, tmp_path / "events.csv", tmp_path / "towers", "--epochs", "60"]
    client = served(events, subprocess.check_output(command, text=True), ["two_tower"])
    assert [(item.id, *item.sources) for item in client.rank(history=["i3", "i4"], k=1)] == [
        ("i5", "two_tower")
    ]
