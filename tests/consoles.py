"""A running console, and what its pages show."""

import html
import re
from contextlib import contextmanager
from http.client import HTTPConnection
from urllib.parse import urlencode, urlsplit

from shortlist_engine.console.server import serve_console
from shortlist_engine.serving.engine import Engine
from shortlist_engine.workspace import Workspace


class Console:
    def __init__(self, url):
        self.port, self.token = urlsplit(url).port, url.partition("token=")[2]

    def path(self, path="/", **query):
        """A path with a query is a page's own link, and stays as it is."""
        return path if "?" in path else f"{path}?{urlencode({'token': self.token} | query, doseq=True)}"

    def url(self, path="/", **query):
        return f"http://127.0.0.1:{self.port}{self.path(path, **query)}"

    def fetch(self, path, method="GET", **headers):
        connection = HTTPConnection("127.0.0.1", self.port, timeout=120)
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        return response, response.read().decode()

    def page(self, path="/", status=200, **query):
        response, body = self.fetch(self.path(path, **query))
        assert response.status == status, body
        return body


@contextmanager
def running(directory):
    with Workspace(directory) as workspace, serve_console(Engine(workspace)) as (_, url):
        yield Console(url)


def lists(body, kind="slate"):
    """The titles in each list of a kind."""
    return [
        [html.unescape(title) for title in re.findall(r'class="name">(.*?)</span>', each)]
        for each in re.findall(rf'<[ou]l class="[\w ]*{kind}"(.*?)</[ou]l>', body, re.DOTALL)
    ]


def link(body, start):
    """The target of the first link whose text starts so."""
    return html.unescape(re.search(rf'<a [^>]*?href="([^"]*)"[^>]*>{re.escape(start)}', body)[1])


def text(body):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())
