"""An HTTP proxy in front of one node, which notes each request and can spoil its reply."""

import http.client
import json
import threading
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from serving import PATIENCE_SECONDS


class Request(NamedTuple):
    path: str
    body: dict
    fate: str


class Proxy:
    """`fate(path)` names the method of `Handler` that deals with a request."""

    def __init__(self, test, node, prefix=""):
        self.upstream = node.url.removeprefix("http://")
        self.prefix = prefix
        self.fate = lambda path: "forward"
        self.requests = []
        self.replies = []
        self.over = threading.Event()
        server = Server(("127.0.0.1", 0), Handler)
        server.proxy = self
        self.url = f"http://127.0.0.1:{server.server_port}{prefix}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        test.addCleanup(server.server_close)
        test.addCleanup(server.shutdown)
        test.addCleanup(self.over.set)

    def always(self, fate):
        self.fate = lambda path: fate


class Server(ThreadingHTTPServer):
    request_queue_size = 128


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.proxy = self.server.proxy
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        fate = self.proxy.fate(self.path) if self.path.startswith(self.proxy.prefix) else "page"
        self.proxy.requests.append(Request(self.path, json.loads(self.body or "{}"), fate))
        with suppress(OSError, http.client.HTTPException):
            getattr(self, fate)()

    do_GET = do_POST

    def forward(self):
        status, kind, body = self.ask_node()
        self.reply(status, kind, body)
        self.proxy.replies.append(json.loads(body or "{}"))

    def lose_reply(self):
        self.ask_node()

    def cut_reply(self):
        status, kind, body = self.ask_node()
        self.reply(status, kind, body[: len(body) // 2], length=len(body))

    def drop(self):
        pass

    def hang(self):
        self.proxy.over.wait()

    def trickle(self):
        self.reply(200, "application/json", b"", length=100_000)
        while not self.proxy.over.wait(0.05):
            self.wfile.write(b" ")

    def page(self):
        self.reply(502, "text/html", b"<html><h1>Bad Gateway</h1></html>")

    def welcome(self):
        self.reply(200, "text/html", b"<html><h1>Welcome</h1></html>")

    def redirect(self):
        self.send_response(307)
        self.send_header("Location", f"http://{self.proxy.upstream}{self.path}")
        self.send_header("Content-Length", "0")
        self.end_headers()

    def ask_node(self):
        node = http.client.HTTPConnection(self.proxy.upstream, timeout=PATIENCE_SECONDS)
        with closing(node):
            path = self.path.removeprefix(self.proxy.prefix)
            node.request(self.command, path, self.body, dict(self.headers))
            reply = node.getresponse()
            return reply.status, reply.getheader("Content-Type", "text/plain"), reply.read()

    def reply(self, status, kind, body, length=None):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(length or len(body)))
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass
