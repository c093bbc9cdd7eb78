"""The example shop's back end. It serves the page, and gives each visitor a browser token. See README.md."""

import argparse
import json
import os
import secrets
from http.cookies import SimpleCookie
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from shortlist import browser_token


class Shop(SimpleHTTPRequestHandler):
    def do_GET(self) -> None:
        if self.path != "/session":
            return super().do_GET()
        # A real shop names its logged-in customer here. The prefix keeps a guest from posing as one.
        cookie = SimpleCookie(self.headers.get("Cookie")).get("guest")
        guest = cookie.value if cookie else secrets.token_hex(16)
        token = browser_token(os.environ["SHORTLIST_API_KEY"], f"guest-{guest}")
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Cache-Control", "no-store")
        if not cookie:
            self.send_header("Set-Cookie", f"guest={guest}; HttpOnly; SameSite=Lax; Path=/")
        self.end_headers()
        self.wfile.write(json.dumps({"api": options.api, "token": token}).encode())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--api", default="http://127.0.0.1:8080", help="Shortlist's HTTP address")
    options = parser.parse_args()
    if not os.environ.get("SHORTLIST_API_KEY"):
        parser.error("set SHORTLIST_API_KEY to a write key")
    os.chdir(Path(__file__).parent / "page")
    with ThreadingHTTPServer(("127.0.0.1", options.port), Shop) as server:
        print(f"The shop is at http://127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()
