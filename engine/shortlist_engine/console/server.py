"""The console as an ASGI app. It answers only under this machine's own names, and only with its token."""

import logging
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from http import HTTPStatus
from urllib.parse import parse_qs

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

import shortlist
from shortlist_engine import errors
from shortlist_engine.console.pages import Page, Pages
from shortlist_engine.console.question import Question
from shortlist_engine.console.words import heading, way_in_words
from shortlist_engine.serving.engine import Engine
from shortlist_engine.transport.asgi import AsgiServer
from shortlist_engine.transport.http.origins import LOOPBACK_NAMES
from shortlist_engine.transport.port import Port

log = logging.getLogger(__name__)

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}

_templates = Environment(
    loader=PackageLoader("shortlist_engine.console"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    extensions=["jinja2.ext.do"],
)
_templates.filters["thousands"] = "{:,.0f}".format
_templates.filters["counted"] = errors.counted
_templates.tests["has"] = lambda message, field: message.HasField(field)
_templates.tests["starts"] = str.startswith
_templates.filters["heading"] = heading
_templates.filters["way"] = way_in_words
_templates.filters["chance"] = lambda share: f"{share:.0%}" if share >= 0.1 else f"{100 * share:.2g}%"
_templates.filters["percent"] = "{:.0%}".format
_templates.filters["moment"] = lambda seconds: f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M} UTC"


def console_app(engine: Engine, token: str) -> Starlette:
    """The token stays in the address, since a cookie would be sent to every other port of this machine."""
    pages = Pages(engine)

    def stylesheet(_: Request) -> Response:
        return Response(_templates.get_template("console.css").render(), 200, _HEADERS, "text/css")

    def page(request: Request) -> Response:
        given = request.query_params.get("token", "")
        if not LOOPBACK_NAMES.fullmatch(request.headers.get("Host", "")):
            return _problem(HTTPStatus.FORBIDDEN, "Wrong address", "open the console at 127.0.0.1")
        if not secrets.compare_digest(given.encode(), token.encode()):
            hint = "open the whole address that `shortlist console` printed, with its token"
            return _problem(HTTPStatus.FORBIDDEN, "This address lacks the console's token", hint)
        return _answer(pages, request, Question(token=token))

    return Starlette(routes=[Route("/console.css", stylesheet), Route("/{path:path}", page)])


@contextmanager
def serve_console(engine: Engine, port: int = 0) -> Iterator[tuple[AsgiServer, str]]:
    """The running server, on loopback, and the address that opens it."""
    token = secrets.token_urlsafe(24)
    with AsgiServer(console_app(engine, token), Port("127.0.0.1", port)) as server:
        yield server, f"{server.url}/?token={token}"


def _answer(pages: Pages, request: Request, question: Question) -> Response:
    """`question` is what an error page's links hold if the address cannot be read."""
    try:
        question = Question.of(parse_qs(request.url.query))
        return _html(HTTPStatus.OK, pages.at(request.url.path, question), question)
    except errors.NotFound as error:
        return _problem(HTTPStatus.NOT_FOUND, "Not found", error, question)
    except (errors.InvalidInput, shortlist.InvalidArgument) as error:
        return _problem(HTTPStatus.BAD_REQUEST, "That cannot be asked", error, question)
    except (errors.NotReady, shortlist.NotReady) as error:
        return _problem(HTTPStatus.OK, "Nothing to recommend with yet", error, question)
    except (errors.ShortlistError, shortlist.ShortlistError) as error:
        return _problem(HTTPStatus.SERVICE_UNAVAILABLE, "The engine cannot answer", error, question)
    except Exception:
        log.exception("a page failed")
        hint = "the console's terminal shows why"
        return _problem(HTTPStatus.INTERNAL_SERVER_ERROR, "This page failed", hint, question)


def _problem(status: HTTPStatus, title: str, message: object, question: Question | None = None) -> Response:
    page = Page("problem.html", {"heading": title, "warnings": [], "message": str(message)})
    return _html(status, page, question or Question())


def _html(status: HTTPStatus, page: Page, question: Question) -> Response:
    text = _templates.get_template(page.template).render(page.values, question=question)
    return Response(text, status, _HEADERS, "text/html")
