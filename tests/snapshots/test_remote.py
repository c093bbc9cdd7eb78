"""The real S3 server, behind a proxy that fails as a busy one does."""

import http.client
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest

from shortlist_engine.testing.data import fill
from tests.repositories import EVENTS, configured, in_bucket, trained


@pytest.mark.parametrize("status", [500, 503])
def test_a_passing_server_error_does_not_discard_a_training(tmp_path, status):
    storage, failed = in_bucket(), {}
    target = urlsplit(storage["options"]["endpoint_url"]).netloc

    class Flaky(BaseHTTPRequestHandler):
        """Fails the first request of each method."""

        protocol_version = "HTTP/1.1"

        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if failed.setdefault(self.command, self) is self and not hasattr(self, "has_failed"):
                self.has_failed = True
                code, headers, content = status, [("Content-Length", "0")], b""
            else:
                connection = http.client.HTTPConnection(target)
                headers = {name: value for name, value in self.headers.items() if name != "Expect"}
                connection.request(self.command, self.path, body, headers)
                response = connection.getresponse()
                code, headers, content = response.status, response.getheaders(), response.read()
                connection.close()
                if response.chunked:
                    headers = [each for each in headers if each[0] != "Transfer-Encoding"]
                    headers.append(("Content-Length", str(len(content))))
            self.send_response_only(code)
            for header in headers:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_PUT = do_HEAD = do_POST = do_DELETE = relay

    with ThreadingHTTPServer(("127.0.0.1", 0), Flaky) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        options = storage["options"] | {"endpoint_url": f"http://127.0.0.1:{proxy.server_port}"}
        with configured(tmp_path, storage=storage | {"options": options}) as workspace:
            fill(workspace.store, EVENTS)
            assert trained(workspace) == workspace.snapshots.active()
        proxy.shutdown()
    assert {"GET", "PUT"} <= failed.keys()
