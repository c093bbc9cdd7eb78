"""The rows of a SQL query on PostgreSQL, MySQL, MariaDB or SQLite."""

import hashlib
import json
import re
from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta
from urllib.parse import quote, unquote

from shortlist_engine.errors import NotReady, quoted
from shortlist_engine.files.options import ImportOptions
from shortlist_engine.files.report import Report

_DRIVERS = {"postgres": "postgresql+psycopg", "mysql": "mysql+pymysql", "sqlite": "sqlite"}
DATABASE = re.compile(r"(postgres|mysql|mariadb|sqlite)[\w+]*://")
# A transaction can commit after a later one has been read, so each run goes back a little.
_OVERLAP = timedelta(hours=1)
_PASSWORD = re.compile(r"(?i)[?&]\w*(?:password|passwd|secret|token|sig\w*)=(.*)")


def label(location: str, options: ImportOptions) -> str:
    """A name for a source that holds no password. Two queries on one database have two names."""
    login = r"://.*@|://[^/]*:(?!\d+(/|$)).*"
    name = re.sub(login, "://", _PASSWORD.sub("", location)) if "://" in location else location
    digest = hashlib.sha256(f"{options.query}\0{options.since}".encode()).hexdigest()[:8]
    return f"{name} (query {digest})" if options.query else name


def query_rows(location: str, options: ImportOptions, report: Report) -> Iterator[tuple[int, object]]:
    """With --since, the rows from `report.choices["watermark"]` on, which is then moved to the newest."""
    import sqlalchemy as sql

    if not options.query:
        raise report.error("this is a database; pass --query 'SELECT ...'")
    scheme, _, rest = location.partition("://") if "://" in location else ("sqlite", "", "/" + location)
    extra = next(name for name in _DRIVERS if scheme.replace("mariadb", "mysql").startswith(name))
    login, at, _ = _PASSWORD.sub("", rest).rpartition("@")
    secrets = [login.partition(":")[2], *_PASSWORD.findall(rest)]
    if extra == "sqlite":  # read-only, so that a mistyped path creates nothing
        rest = f"/file:{quote(quote(rest[1:]))}?mode=ro&uri=true"
    else:  # any other @ is part of a password
        rest = quote(unquote(login), safe=":") + at + rest[len(login + at) :].replace("@", "%40")
    query, since = options.query.strip().rstrip(";").replace(":", r"\:"), options.since
    statement: sql.Executable = sql.text(query)
    if since and (newest := json.loads(report.choices.get("watermark", "null"))) is not None:
        later = sql.column(since) >= sql.literal(_earlier(newest), sql.types.NullType())
        rows = sql.select(sql.text("*")).select_from(sql.text(f"({query}\n) AS q"))
        statement = rows.where(later | sql.column(since).is_(None))
    try:
        engine = sql.create_engine(f"{_DRIVERS[extra]}://{rest}", poolclass=sql.NullPool)
        with engine.connect() as connection:
            if extra != "sqlite":
                connection.exec_driver_sql(f"SET {'SESSION ' * (extra == 'mysql')}TRANSACTION READ ONLY")
            result = connection.execution_options(yield_per=10_000).execute(statement)
            names, newest = list(result.keys()), None
            if len(set(names)) < len(names) or (since and since not in names):
                needs = "each needs a name of its own" + f", and one must be {quoted(since)}" * bool(since)
                raise report.error(f"the query gives the columns {', '.join(map(quoted, names))}; {needs}")
            tomorrow = str(datetime.now(UTC) + timedelta(days=1))
            for number, cells in enumerate(result, 1):
                row = dict(zip(names, cells, strict=True))
                # A stray date in the future would hold back every later run.
                mark = row.get(since) if not isinstance(row.get(since), date) else str(row[since])
                if mark is not None and not (isinstance(mark, str) and _is_date(mark) and mark > tomorrow):
                    newest = mark if newest is None else max(newest, mark)
                yield number, row
            if newest is not None:
                report.choices["new watermark"] = json.dumps(newest, default=str)
    except ImportError as error:
        raise NotReady(f"this needs {error.name}; install Shortlist with the extra `{extra}`") from None
    except (sql.exc.SQLAlchemyError, ValueError, TypeError) as error:
        cause = str(getattr(error, "orig", error)).strip().partition("\n")[0]
        for secret in filter(None, secrets + [unquote(secret) for secret in secrets]):
            cause = cause.replace(secret, "***")
        raise report.error(f"the query failed: {cause[:300]}") from None


def _is_date(mark: str) -> bool:
    return bool(re.match(r"\d{4}-\d\d-\d\d", mark))


def _earlier(mark: object) -> object:
    """The watermark less the overlap, written as it was, since SQLite compares times as text."""
    if not (isinstance(mark, str) and _is_date(mark) and len(mark) >= 19):
        return mark
    return (datetime.fromisoformat(mark[:19]) - _OVERLAP).isoformat(mark[10]) + mark[19:]
