"""The console's HTTP server. It has no log-in, so it answers only this machine, and under its own name."""

import logging
import re
from datetime import UTC, datetime
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

from jinja2 import Environment, PackageLoader, StrictUndefined

import shortlist
from shortlist_engine import errors
from shortlist_engine.console.pages import Page, Pages
from shortlist_engine.console.question import Question
from shortlist_engine.serving.engine import Engine

log = logging.getLogger(__name__)

# A web page could point its own name at 127.0.0.1 and read the console. Any port will do, for SSH tunnels.
_OWN_NAMES = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:\d+)?", re.IGNORECASE)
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
)
_templates.filters["thousands"] = "{:,.0f}".format
_templates.filters["percent"] = "{:.0%}".format
_templates.filters["moment"] = lambda seconds: f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M} UTC"


class Console(ThreadingHTTPServer):
    def __init__(self, engine: Engine, port: int = 0) -> None:
        self.pages = Pages(engine)
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise errors.InvalidInput(
                f"cannot listen on port {port}: {error.strerror}; choose another with --port"
            ) from None

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_port}/"

    def handle_error(self, *_: object) -> None:
        log.debug("a browser hung up", exc_info=True)


class _Handler(BaseHTTPRequestHandler):
    server: Console
    timeout = 30

    def do_GET(self) -> None:
        try:
            status, page = self._page()
            text = _render(page)
        except Exception:
            log.exception("a page failed")
            page = _problem("This page failed", "the console's terminal shows why")
            status, text = HTTPStatus.INTERNAL_SERVER_ERROR, _render(page)
        self._send(status, "text/css" if page.template.endswith(".css") else "text/html", text)

    def log_message(self, *_: object) -> None:
        """Addresses hold users' ids, which stay out of logs."""

    def _page(self) -> tuple[HTTPStatus, Page]:
        if not _OWN_NAMES.fullmatch(self.headers.get("Host", "")):
            return HTTPStatus.FORBIDDEN, _problem("Wrong address", f"open the console at {self.server.url}")
        path, _, query = self.path.partition("?")
        try:
            return HTTPStatus.OK, self.server.pages.at(path, Question.of(parse_qs(query)))
        except errors.NotFound as error:
            return HTTPStatus.NOT_FOUND, _problem("Not found", error)
        except (errors.InvalidInput, shortlist.InvalidArgument) as error:
            return HTTPStatus.BAD_REQUEST, _problem("That cannot be asked", error)
        except (errors.NotReady, shortlist.NotReady) as error:
            return HTTPStatus.OK, _problem("Nothing to recommend with yet", error)
        except (errors.ShortlistError, shortlist.ShortlistError) as error:
            return HTTPStatus.SERVICE_UNAVAILABLE, _problem("The engine cannot answer", error)

    def _send(self, status: HTTPStatus, kind: str, text: str) -> None:
        body = text.encode()
        self.send_response(status)
        described = {"Content-Type": f"{kind}; charset=utf-8", "Content-Length": str(len(body))}
        for name, value in (_HEADERS | described).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


def _problem(heading: str, message: object) -> Page:
    return Page("problem.html", {"heading": heading, "message": str(message)})


def _render(page: Page) -> str:
    return _templates.get_template(page.template).render(page.values)
