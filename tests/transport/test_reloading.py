import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from shortlist import AccessDenied, Client
from shortlist_engine.offline.training.train import train
from shortlist_engine.transport import server
from shortlist_engine.transport.logs import _Json
from tests.servers import eventually

OLD, NEW = "old-0123456789abcdef", "new-0123456789abcdef"
KEYS = f'server.keys.read = ["{OLD}"]\n'


def only(price):
    return f"pipelines.default.filter = {{price = {price}}}\n"


def prices(client):
    return {item.attributes["price"] for item in client.rank("0", attributes=["price"])}


@pytest.fixture
def rewrite(directory, monkeypatch):
    monkeypatch.setattr(server, "_LOOK_SECONDS", 0.005)

    def rewrite(text):
        (directory / "draft").write_text(text)
        (directory / "draft").replace(directory / "shortlist.toml")

    return rewrite


@pytest.fixture
def logged(caplog):
    return lambda: "".join(map(_Json().format, caplog.records))


def test_a_hundred_changes_under_load_are_each_applied_and_fail_no_call(start, rewrite):
    address, _ = start(KEYS + only(0))
    done = threading.Event()
    with Client(address, api_key=OLD, retries=0, timeout=60) as client, ThreadPoolExecutor(2) as pool:

        def load():
            while not done.wait(0.002):
                assert len(prices(client)) == 1

        loads = [pool.submit(load) for _ in range(2)]
        try:
            for change in range(1, 101):
                rewrite(f'server.keys.read = ["{OLD}", "{NEW}{change}"]\n' + only(change % 12))
                eventually(lambda price=change % 12: prices(client) == {price})
        finally:
            done.set()
        assert [each.result() for each in loads] == [None, None]


def test_a_rule_is_added_and_a_key_is_replaced(start, rewrite):
    address, engine = start(KEYS)
    rewrite(f'server.keys.read = ["{NEW}"]\n[rules.editorial]\npin = [{{items = ["pan7"], position = 1}}]')
    eventually(lambda: engine.workspace.config.rules)
    with Client(address, api_key=NEW) as client, Client(address, api_key=OLD) as revoked:
        assert client.rank("0").ids[0] == "pan7"
        with pytest.raises(AccessDenied):
            revoked.rank("0")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (KEYS + "[pipelines", "not valid TOML"),
        (KEYS + "[pipelinez]", "unknown name 'pipelinez'"),
        (KEYS + "[rules.nonesuch]", "nonesuch"),
        (KEYS + 'pipelines.default.rules = ["nonesuch"]', "unknown rule 'nonesuch'"),
        (KEYS + "pipelines.sale.filter = {prize = 1}", "pipeline sale cannot answer"),
        ('server.keys.read = ["short"]', "16 or more"),
        ("", "no keys left"),
    ],
)
def test_an_invalid_config_leaves_the_last_good_one_serving_and_is_logged(
    start, rewrite, logged, text, cause
):
    address, _ = start(KEYS + only(3))
    rewrite(text)
    eventually(lambda: cause in logged())
    with Client(address, api_key=OLD) as client, Client(address) as stranger:
        assert prices(client) == {3}
        with pytest.raises(AccessDenied):
            stranger.rank("0")
        rewrite(KEYS + only(4))
        eventually(lambda: prices(client) == {4})


def test_a_setting_that_needs_a_restart_is_named_and_the_rest_is_applied(start, rewrite, logged):
    address, _ = start()
    rewrite("server.threads = 3\n" + only(5))
    eventually(lambda: "restart the server to apply server.threads" in logged())
    with Client(address) as client:
        assert prices(client) == {5}


def test_a_config_that_waits_for_a_training_is_applied_after_it(start, rewrite, logged):
    address, engine = start()
    rewrite('pipelines.like.generators = ["svd"]')
    eventually(lambda: "untrained generator 'svd'" in logged())
    manifest = train(engine.workspace, only=["item_knn", "popular", "svd"])[0]
    engine.workspace.snapshots.activate(manifest.id)
    eventually(lambda: engine.workspace.config.pipelines)
    with Client(address) as client:
        assert client.rank("0", pipeline="like")
