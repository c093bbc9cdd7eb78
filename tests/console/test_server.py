import re
import signal
import subprocess
import sys

import pytest

from tests.consoles import Console

PATHS = ["/", "/why", "/items", "/user", "/page", "/results", "/data", "/snapshots"]
SCRIPT = "<script>document.title='ran'</script>"
ODD_ID = '"><b>&x'


@pytest.fixture
def markup(console_on):
    """A console on data whose every text is markup."""
    events = [("u1", "A"), ("u1", ODD_ID), (ODD_ID, "A", SCRIPT)]
    described = {"title": SCRIPT, ODD_ID: [SCRIPT, ODD_ID]}
    return console_on(events, items={ODD_ID: described, "B": described})


def test_no_page_opens_without_the_token(markup):
    for path in (*PATHS, "/nowhere"):
        for wrong in ("", markup.token[:-1], "é"):
            body = markup.page(path, 403, token=wrong, user="u1", item="A")
            assert "lacks the console" in body and markup.token not in body and "u1" not in body


def test_it_is_read_only_and_answers_only_under_its_own_name(markup):
    assert markup.fetch(markup.path(), "POST")[0].status == 405
    for host, status in (("localhost:9000", 200), ("shop.example", 403), ("localhost.shop.example", 403)):
        response, _ = markup.fetch(markup.path("/data"), Host=host)
        assert response.status == status
        assert "default-src 'none'" in response.headers["Content-Security-Policy"]


def test_users_text_stays_text(markup):
    for path in PATHS:
        body = markup.page(path, user=ODD_ID, item=ODD_ID, history=ODD_ID, **{f"is.{ODD_ID}": SCRIPT})
        assert "<script" not in body and "<b>" not in body
    assert "&lt;script&gt;" in markup.page(user=ODD_ID)


def test_a_browser_shows_a_script_title_as_text_and_blocks_nothing(markup, browser):
    complaints = []
    browser.on("console", lambda message: complaints.append(message.text))
    for path in PATHS[:4]:
        browser.goto(markup.url(path, user="u1", item=ODD_ID))
        assert SCRIPT in browser.inner_text("main")
        assert browser.title().endswith(" · Shortlist")
    assert [each for each in complaints if "Content Security Policy" in each] == []


def test_a_port_in_use_is_named(markup, shortlist, tmp_path):
    code, printed = shortlist("console", "--dir", tmp_path, "--port", markup.port)
    assert code == 1 and "--port" in printed


def test_a_mistyped_directory_is_refused_and_not_created(shortlist, tmp_path):
    code, printed = shortlist("console", "--dir", tmp_path / "typo")
    assert code == 1 and "holds no store" in printed
    assert not (tmp_path / "typo").exists()


def test_the_command_prints_a_loopback_address_that_opens(markup, tmp_path):
    command = [sys.executable, "-m", "shortlist_engine.cli", "console", "--port=0", f"--dir={tmp_path}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            console = Console(re.search(r"http://127\.0\.0\.1:\S+", process.stdout.readline())[0])
            assert console.token != markup.token and "Recommendations" in console.page()
            assert console.fetch("/console.css")[0].headers["Content-Type"].startswith("text/css")
        finally:
            process.send_signal(signal.SIGTERM)
