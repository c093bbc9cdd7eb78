import html
import os
import re
import shutil
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager
from http.client import HTTPConnection
from urllib.parse import urlencode

import pytest

from shortlist_engine.console.server import Console
from shortlist_engine.errors import InvalidInput
from shortlist_engine.offline.evaluation.evaluate import evaluate
from shortlist_engine.offline.evaluation.options import EvaluationOptions
from shortlist_engine.offline.training.train import train
from shortlist_engine.serving.engine import Engine
from shortlist_engine.testing.data import fill
from shortlist_engine.workspace import Workspace

SCRIPT = "<script>document.title='ran'</script>"
ODD_ID = '"><b>&x'


@contextmanager
def running(directory):
    with Workspace(directory) as workspace:
        server = Console(Engine(workspace))
        (thread := threading.Thread(target=server.run)).start()
        try:
            yield server
        finally:
            server.stop()
            thread.join()


def fetch(port, path, method="GET", **headers):
    connection = HTTPConnection("127.0.0.1", port, timeout=120)
    connection.request(method, path, headers=headers)
    response = connection.getresponse()
    return response, response.read().decode()


def address(server, path, **query):
    return f"{path}?{urlencode({'token': server.token} | query, doseq=True)}"


def page(server, path="/", status=200, **query):
    response, body = fetch(server.port, path if "?" in path else address(server, path, **query))
    assert response.status == status, body
    return body


def slates(body):
    return [
        [html.unescape(title) for title in re.findall(r'class="name">(.*?)</span>', side)]
        for side in re.findall(r'<ol class="slate">(.*?)</ol>', body, re.DOTALL)
    ]


def link(body, text):
    return html.unescape(re.search(rf'<a href="([^"]*)"[^>]*>{re.escape(text)}</a>', body)[1])


@pytest.fixture(scope="module")
def console(trained_shop):
    with running(trained_shop) as server:
        yield server


@pytest.fixture
def start():
    with ExitStack() as stack:
        yield lambda directory: stack.enter_context(running(directory))


@pytest.fixture
def markup(tmp_path, start):
    """A console on data whose every text is markup."""
    with Workspace(tmp_path) as workspace:
        events = [("u1", "A"), ("u1", ODD_ID), (ODD_ID, "A", SCRIPT)]
        fill(workspace.store, events, items={ODD_ID: {"title": SCRIPT, "tags": [SCRIPT]}})
        train(workspace, only=["item_knn"])
    return start(tmp_path)


def test_two_pipelines_show_what_a_server_gives(console, shop, shop_client):
    user, titles = shop.showcase.user, dict(shop.items.select("item", "title").iter_rows())
    served = shop_client.rank(user), shop_client.rank(user, generators=["popular"], rankers=[])
    shown = slates(page(console, user=user, right="generator:popular"))
    assert shown == [[titles[id] for id in slate.ids] for slate in served]


def test_a_history_is_assembled_from_search_results(console, shop):
    titles = dict(shop.items.select("item", "title").iter_rows())
    _, cause, effect = shop.showcase
    body = page(console, link(page(console, find=titles[cause].upper()), "Add"))
    assert titles[effect] in slates(body)[0]
    assert "Who is asking?" in page(console, link(body, "Remove"))


def test_an_item_shows_its_contributions_and_the_history_behind_it(console, shop, shop_client):
    user, _, effect = shop.showcase
    [why], body = shop_client.explain(user, [effect]), page(console, "/why", user=user, item=effect)
    assert f"{why.score:+.3f}" in body
    assert f"{why.contributions[0].value:+.3f}" in body
    assert f"{why.causes[0].share:.0%}</td>" in body


def test_an_absent_item_says_why(console, shop):
    user, cause, _ = shop.showcase
    assert "already seen" in page(console, link(page(console, user=user, find=cause), "Why?"))
    assert "Not recommended" in page(console, "/why", user=user, item="no such item")


def test_the_data_page_gives_the_shape(console, shop):
    body = page(console, "/data")
    for part in (
        f"{len(shop.events):,}",
        "Events over time",
        "purchase",
        "how many users like them",
        "price",
    ):
        assert part in body


def test_snapshots_and_the_last_evaluation_are_charted(shop_copy, start):
    server = start(shop_copy)
    assert "shortlist evaluate" in page(server, "/snapshots")
    with Workspace(shop_copy) as workspace:
        result = evaluate(workspace, EvaluationOptions(only=["popular"], users=20))
        body = page(server, "/snapshots")
        assert workspace.snapshots.active() in body
    assert str(result["popularity"]["ndcg"]) in body


def test_empty_states_say_what_to_do_next_and_a_training_shows_at_once(tmp_path, start):
    server = start(tmp_path)
    assert "<code>shortlist import events FILE</code>" in page(server)
    assert "No events yet" in page(server, "/data")
    assert "<code>shortlist train</code>" in page(server, "/snapshots")
    with Workspace(tmp_path) as workspace:
        fill(workspace.store, "u1:A u1:B u2:A")
        assert "Nothing is trained" in page(server, "/data")
        train(workspace, only=["item_knn"])
        assert slates(page(server, user="u2")) == [["B"], ["B"]]
        evaluate(workspace, EvaluationOptions(split="last", only=["item_knn"]))
    assert "Not measured" in page(server, "/snapshots")


def test_a_wrong_question_gets_its_cause(console, shop):
    assert "no page at this address" in page(console, "/nowhere", 404)
    assert "less than or equal to 100" in page(console, "/", 400, k=101)
    assert "limit" in page(console, "/", 400, user="u" * 600)
    assert "unknown user" in page(console, user="nobody")
    assert "No item matches" in page(console, find="no such title")
    body = page(console, user=shop.showcase.user, left="missing")
    assert "Unknown pipeline" in body
    assert len(slates(body)) == 1


def test_a_forgotten_user_is_gone_at_once(markup, tmp_path):
    assert "History, latest first" in page(markup, user="u1")
    with Workspace(tmp_path) as workspace:
        workspace.store.forget("u1")
    assert "u1" not in page(markup)
    assert "History, latest first" not in page(markup, user="u1")


def test_users_text_stays_text(markup):
    for path in ("/", "/why", "/data"):
        body = page(markup, path, user=ODD_ID, item=ODD_ID)
        assert "&lt;script&gt;" in body
        assert "<script" not in body
        assert "<b>" not in body


def test_it_is_read_only_on_loopback_and_under_its_own_name(console):
    port = console.port
    assert console.host == "127.0.0.1"
    assert fetch(port, "/", "POST")[0].status == 405
    for host, status in (("localhost:9000", 200), ("shop.example", 403), ("localhost.shop.example", 403)):
        response, _ = fetch(port, address(console, "/data"), Host=host)
        assert response.status == status
        assert "default-src 'none'" in response.headers["Content-Security-Policy"]


def test_no_page_opens_without_the_token(markup):
    for path in ("/", "/why", "/data", "/snapshots", "/nowhere"):
        for wrong in ("", markup.token[:-1], "é"):
            body = page(markup, path, 403, token=wrong, user="u1", item="A")
            assert "lacks the console" in body and markup.token not in body and "u1" not in body


def test_a_port_in_use_is_named(console, tmp_path):
    with pytest.raises(InvalidInput, match="--port"):
        Console(Engine(Workspace(tmp_path)), console.port)


def test_a_mistyped_directory_is_refused_and_not_created(shortlist, tmp_path):
    code, printed = shortlist("console", "--dir", tmp_path / "typo")
    assert code == 1 and "holds no store" in printed
    assert not (tmp_path / "typo").exists()


def test_the_command_prints_an_address_that_opens(markup, tmp_path):
    command = [sys.executable, "-m", "shortlist_engine.cli", "console", "--port=0", f"--dir={tmp_path}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            port, path = re.search(r"127\.0\.0\.1:(\d+)(\S+)", process.stdout.readline()).groups()
            assert [fetch(port, each)[0].status for each in (path, "/")] == [200, 403]
            assert fetch(port, "/console.css")[0].headers["Content-Type"].startswith("text/css")
        finally:
            process.terminate()


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
@pytest.mark.parametrize("path", ["", "why"])
def test_a_browser_shows_a_script_title_as_text_and_blocks_nothing(markup, tmp_path, path):
    quiet = ("gpu", "quic", "background-networking", "component-update", "sync")
    flags = ["--headless", "--no-first-run", *(f"--disable-{name}" for name in quiet)]
    flags += ["--enable-logging=stderr", f"--user-data-dir={tmp_path / 'browser'}", "--dump-dom"]
    flags += ["--no-sandbox"] if os.geteuid() == 0 else []
    url = f"http://127.0.0.1:{markup.port}{address(markup, '/' + path, user=ODD_ID, item=ODD_ID)}"
    shown = subprocess.run(["chromium", *flags, url], capture_output=True, text=True, timeout=120)
    assert f">{html.escape(SCRIPT, quote=False)}</" in shown.stdout
    assert " · Shortlist</title>" in shown.stdout
    assert "Content Security Policy" not in shown.stderr
