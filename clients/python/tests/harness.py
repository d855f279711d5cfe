"""Real nodes, and a proxy that breaks the requests that a test chooses."""

import contextlib
import http.client
import json
import re
import socket
import subprocess
import sys
import textwrap
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def until(condition, seconds=20):
    """Poll until the condition gives something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.005)
    return value


def free_ports(count):
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def onceward(*args):
    return subprocess.run(["onceward", *map(str, args)], check=True, capture_output=True, text=True, timeout=20).stdout


@contextlib.contextmanager
def program(source, *args):
    """Run Python source in a process group of its own, with pipes for its input and output."""
    command = [sys.executable, "-c", textwrap.dedent(source), *map(str, args)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, process_group=0
    ) as process:
        try:
            yield process
        finally:
            process.kill()


class Node:
    def __init__(self, directory, *flags, listen="127.0.0.1:0"):
        self.log = directory.with_suffix(".log")
        command = ["onceward", "serve", "--data", directory, "--listen", listen, "--min-free-bytes", "1MiB", *flags]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    @property
    def address(self):
        return until(lambda: re.search(r"listening on \S*?(127\.0\.0\.1:\d+)", self.log.read_text()))[1]

    def role(self):
        with contextlib.closing(http.client.HTTPConnection(self.address, timeout=5)) as connection:
            connection.request("GET", "/v1/status")
            return json.load(connection.getresponse())["role"]

    def kill(self):
        self.process.kill()
        self.process.wait()


class Proxy(ThreadingHTTPServer):
    """Passes requests on to a node, unless `rule(operation, body)` names a fault.

    That is "refuse", "lose reply", "redirect", or "refuse traceparent", which answers as the first release does.
    """

    request_queue_size = 256

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), _Forward)
        self.upstream, self.address = upstream, f"127.0.0.1:{self.server_port}"
        self.rule = lambda operation, body: None
        self.requests = []
        threading.Thread(target=self.serve_forever, args=[0.005], daemon=True).start()

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):  # Tests make both ends hang up.
            super().handle_error(request, client_address)

    def sent(self, operation):
        return [body for name, body in self.requests if name == operation]


class _Forward(BaseHTTPRequestHandler):
    def do_POST(self):
        data = self.rfile.read(int(self.headers["Content-Length"]))
        request = self.path.removeprefix("/v1/"), json.loads(data)
        self.server.requests.append(request)
        action = self.server.rule(*request)
        if action == "redirect":
            return self.reply(307, [("Location", "/elsewhere")], b"")
        if action == "refuse":
            problem = {"code": "unavailable", "applied": "no", "detail": "no leader"}
            return self.reply(503, [("Onceward-Role", "candidate")], json.dumps(problem).encode())
        if action == "refuse traceparent":
            problem = {"code": "invalid", "applied": "no", "detail": '"traceparent": unknown field; claim takes key'}
            return self.reply(400, [("Onceward-Role", "leader")], json.dumps(problem).encode())
        with contextlib.closing(http.client.HTTPConnection(self.server.upstream)) as connection:
            connection.request("POST", self.path, data, dict(self.headers))
            reply = connection.getresponse()
            body = reply.read()
        if action != "lose reply":
            self.reply(reply.status, [h for h in reply.getheaders() if h[0].startswith("Onceward")], body)

    def reply(self, status, headers, body):
        self.send_response_only(status)
        for header in [*headers, ("Content-Length", len(body))]:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)
