import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.servers import eventually

SHOP = Path(__file__).parents[3] / "examples/shop"
KEY = "write-0123456789abcdef" * 2


@pytest.fixture
def shop_url(start_http, shop_copy, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    monkeypatch.setenv("SHORTLIST_WRITE_KEYS", KEY)
    server = start_http((SHOP / "shortlist.toml").read_text().replace("8000", str(port)), shop_copy)
    command = [sys.executable, SHOP / "serve.py", f"--port={port}", f"--api=http://{server.http}"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, env=os.environ | {"SHORTLIST_API_KEY": KEY}
    ) as shop:
        yield shop.stdout.readline().split()[-1].decode()
        shop.terminate()


def test_a_click_in_the_browser_changes_the_next_rows_and_is_counted(browser, shop_url, shop_copy, shortlist):
    def titles(heading):
        row = browser.locator("section", has=browser.get_by_role("heading", name=heading))
        row.wait_for()
        return row.locator(".title").all_inner_texts()

    browser.goto(shop_url)
    before = titles("For you")
    browser.get_by_role("searchbox").fill("tent")
    browser.keyboard.press("Enter")
    found = titles("Results for")
    assert "tent" in found[0].lower()
    with browser.expect_response(
        lambda each: each.url.endswith("RecordEvents") and each.request.method == "POST"
    ):
        browser.get_by_role("link", name=found[0], exact=True).click()
    assert titles("Often bought with")
    browser.get_by_role("link", name="Example shop").click()
    assert len(before) == 6 and titles("For you") != before and titles("Recently viewed") == found[:1]

    def clicked():
        rows = json.loads(shortlist("results", "--json", "--dir", shop_copy)[1])["rows"]
        return [(row["placement"], row["clicked_slates"]) for row in rows if row["clicked_slates"]]

    assert eventually(clicked) == [("search", 1)]


def test_a_page_of_another_origin_cannot_reach_a_server_with_no_keys(
    browser, shop_url, start_http, monkeypatch
):
    monkeypatch.delenv("SHORTLIST_WRITE_KEYS")
    server = start_http()
    browser.goto(f"{shop_url}/shop.css")
    attempts = """url => Promise.all(["cors", "no-cors"].map(mode => fetch(url, {
        method: "POST", mode, headers: {"content-type": "application/json"}, body: '{"user": "0"}',
    }).then(response => response.type, () => "blocked")))"""
    before = server.engine.workspace.store.counts()
    url = f"http://{server.http}/shortlist.v1.Data/ForgetUser"
    assert browser.evaluate(attempts, url)[0] == "blocked"
    assert server.engine.workspace.store.counts() == before
