"""A loopback server that gives the replies that a test writes for it."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import nivis

WINDOW = {
    "type": "window",
    "handle": "7.secret",
    "now": 5_000_000,
    "start": 5_000_000,
    "coast_from": 9_000_000,
    "horizon": 10_000_000,
    "renew_ms": 600_000,
    "max_lead_ms": 1000,
    "max_lag_ms": 3_600_000,
    "random_start": False,
    "epoch": 0,
    "tick_ms": 1,
    "time_shift": 22,
    "sequence_shift": 0,
    "sequences": 4096,
    "base": str(7 << 12),
}


def values(first, count):
    runs = [{"first": str(first), "count": count, "increment": 1}]
    return {"type": "values", "runs": runs, "max_age_ms": None}


def scripted(test, answer, **options):
    """A client, and the list of its requests. `answer(path)` gives a status and a body."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def handle(self):
            with suppress(OSError):
                super().handle()

        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            requests.append((self.path, json.loads(body or "{}"), self.client_address))
            status, reply = (204, b"") if self.path.endswith("/release") else answer(self.path)
            data = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
            head = f"HTTP/1.1 {status} \r\nContent-Length: {len(data)}\r\n\r\n"
            self.wfile.write(head.encode() + data)

        def log_message(self, *arguments):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    test.addCleanup(server.server_close)
    test.addCleanup(server.shutdown)
    client = nivis.connect(f"http://127.0.0.1:{server.server_port}", **{"timeout": 60, **options})
    test.addCleanup(client.close)
    return client, requests
