import pytest

from shortlist_engine.testing.data import fill
from tests.consoles import running
from tests.repositories import EVENTS, configured, in_bucket, trained

pytest.importorskip("psycopg", reason="the extra `postgres` is not installed")

from benchmarks.replicas import new_database


@pytest.fixture
def storage(provided):
    with new_database(provided("POSTGRES")) as url:
        yield {"store": url, **in_bucket()}


def test_the_console_follows_postgresql_and_s3_from_another_machine(storage, tmp_path, request):
    browser = request.getfixturevalue("browser")
    configured(tmp_path / "desk", storage=storage)
    with configured(tmp_path / "trainer", storage=storage) as trainer, running(tmp_path / "desk") as console:
        fill(trainer.store, EVENTS, items={"stove": {"title": "Camp Stove"}})
        snapshot = trained(trainer)
        browser.goto(console.url(user="ann"))
        browser.get_by_role("link", name="Camp Stove").first.click()
        browser.get_by_text("Number 1 for user ann").wait_for()

        fill(trainer.store, [("ann", "lid", "purchase")])
        browser.reload()
        assert browser.inner_text(".history li").split() == ["lid", "bought"]
        pages = {
            "Whole page": "For you",
            "Items": "5 items",
            "Results": "Nothing was served",
            "Data": "Data health",
        }
        for name, shown in (pages | {"Snapshots": snapshot}).items():
            browser.get_by_role("link", name=name, exact=True).click()
            browser.get_by_text(shown).first.wait_for()
    assert not (tmp_path / "desk/store.db").exists()
