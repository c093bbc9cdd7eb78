import os
import uuid

import pytest
import sqlalchemy as sql

from shortlist_engine.errors import InvalidInput
from shortlist_engine.files import ImportOptions, import_attributes, import_events, read_events

DRIVERS = {"postgresql": "postgresql+psycopg", "mysql": "mysql+pymysql", "sqlite": "sqlite"}


@pytest.fixture(params=["SQLITE", "POSTGRES", "MARIADB"])
def url(request, tmp_path):
    if request.param == "SQLITE":
        return f"sqlite:///{tmp_path}/my shop.db"
    return os.environ.get(f"SHORTLIST_TEST_{request.param}") or pytest.skip(
        "run `make test-cluster` for this"
    )


class Shop:
    """A table of order lines."""

    def __init__(self, url):
        scheme, _, rest = url.partition(":")
        self.engine = sql.create_engine(f"{DRIVERS[scheme]}:{rest}", poolclass=sql.NullPool)
        self.table = f"lines_{uuid.uuid4().hex}"
        moment = "datetime" if scheme == "mysql" else "timestamp"
        self.run(
            "CREATE TABLE {} (id bigint, customer_id bigint, sku varchar(20), quantity int,"
            f" price decimal(10, 2), created_at {moment}, updated_at {moment})"
        )

    def run(self, statement):
        with self.engine.begin() as connection:
            connection.exec_driver_sql(statement.format(self.table))

    def add(self, id_, sku, day, updated=None):
        times = f"'1970-01-{day:02} 00:00:00', '{updated or f'2024-01-{day:02} 12:00:00'}'"
        self.run(f"INSERT INTO {{}} VALUES ({id_}, 9007199254740993, '{sku}', 2, 4.5, {times})")

    def options(self, query="SELECT * FROM {}", **more):
        return ImportOptions(query=query.format(self.table), **more)


@pytest.fixture
def shop(url):
    yield (shop := Shop(url))
    shop.run("DROP TABLE {}")


def test_a_query_gives_events_with_exact_ids_times_and_prices(url, shop):
    shop.add(1, "café", 2)
    events, _ = read_events(url, shop.options("SELECT * FROM {} WHERE sku NOT LIKE '% :x%';"))
    assert events.select("user", "item", "value", "price", "time").rows() == [
        ("9007199254740993", "café", 2, 4.5, 86400)
    ]


@pytest.mark.parametrize("since", ["updated_at", "id"])
def test_an_incremental_import_reads_what_is_new_and_doubles_nothing(store, url, shop, since):
    options = shop.options("SELECT * FROM {} WHERE sku NOT LIKE '% :x%'", since=since)
    assert import_events(store, url, options).stored == 0
    for day in (1, 2, 3):
        shop.add(day, "a", day)
    assert import_events(store, url, options).stored == 3
    shop.add(4, "a", 3)  # the same again, in the same second
    shop.add(5, "b", 4)
    report = import_events(store, url, options)
    assert (report.read, report.stored) == (3, 2)
    assert import_events(store, url, options).stored == 0


def test_a_late_commit_and_a_stray_future_date_lose_no_row(store, url, shop):
    options = shop.options(since="updated_at")
    shop.add(1, "a", 1)
    shop.add(2, "b", 1, updated="2099-01-01 00:00:00")
    import_events(store, url, options)
    shop.add(3, "c", 1, updated="2024-01-01 11:59:00")
    assert import_events(store, url, options).stored == 1


def test_a_failed_import_does_not_move_the_watermark(store, url, shop):
    options = shop.options(since="updated_at")
    shop.add(1, "a", 1)
    shop.add(2, "", 5)
    with pytest.raises(InvalidInput, match="row 2: 'sku' is empty"):
        import_events(store, url, options)
    shop.run("UPDATE {} SET sku = 'b' WHERE id = 2")
    assert import_events(store, url, options).stored == 2


def test_changed_items_are_imported(store, url, shop):
    options = shop.options("SELECT sku, price, updated_at FROM {}", since="updated_at")
    shop.add(1, "a", 1)
    import_attributes(store, "item", url, options)
    shop.run("UPDATE {} SET price = 6, updated_at = '2024-02-01 00:00:00'")
    import_attributes(store, "item", url, options)
    assert store.get("item", "a")["a"]["price"] == 6


@pytest.mark.parametrize("query", ["DELETE FROM {}", "DROP TABLE {}", "SELECT nothing FROM {}"])
def test_a_query_that_fails_or_writes_is_refused_and_changes_nothing(url, shop, query):
    shop.add(1, "a", 1)
    with pytest.raises(InvalidInput, match="the query failed"):
        read_events(url, shop.options(query))
    assert len(read_events(url, shop.options())[0]) == 1


@pytest.mark.parametrize("login", ["nobody:s3c@r/e#t?x@{}", "nobody@{}?password=s3c@r"])
def test_a_password_is_never_shown(url, login):
    scheme, _, rest = url.partition("://")
    if scheme == "sqlite":
        pytest.skip("SQLite has no passwords")
    with pytest.raises(InvalidInput, match=r"127.0.0.1.*nobody") as error:
        read_events(f"{scheme}://{login.format(rest.partition('@')[2])}", ImportOptions(query="SELECT 1"))
    assert "s3c" not in str(error.value) and "e#t" not in str(error.value)


def test_a_sqlite_file_is_named_by_its_path_and_never_created(tmp_path):
    shop = Shop(f"sqlite:///{tmp_path}/shop.db")
    shop.add(1, "a", 1)
    with pytest.raises(InvalidInput, match="pass --query"):
        read_events(tmp_path / "shop.db")
    assert len(read_events(tmp_path / "shop.db", shop.options())[0]) == 1
    with pytest.raises(InvalidInput, match="unable to open"):
        read_events(tmp_path / "absent.db", shop.options())
    assert not (tmp_path / "absent.db").exists()
