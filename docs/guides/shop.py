"""A payment service for onceward's proxy to guard, with its reconciler.

    python3 shop.py HOST:PORT BANK_FILE [--crash]

The bank is a table that takes every charge it is sent, even a repeated one.
With --crash, the service dies after its first charge, before it has answered.
"""

import json
import os
import sqlite3
import sys
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

address, bank_file, *flags = sys.argv[1:]


def bank(sql: str, *values: str) -> tuple[int] | None:
    """Sends a statement to the bank, which takes a moment to get there and back."""
    time.sleep(0.02)
    with closing(sqlite3.connect(bank_file)) as db, db:
        rows: list[tuple[int]] = db.execute(sql, values).fetchall()
    time.sleep(0.02)
    return rows[0] if rows else None


def pay(path: str, downstream_key: str) -> dict[str, object]:
    charge = bank("INSERT INTO charges VALUES (?, ?, datetime()) RETURNING rowid", path, downstream_key)
    if "--crash" in flags:
        os._exit(1)
    return {"charge": charge and charge[0]}


def reconcile(doubt: dict[str, str]) -> dict[str, object]:
    recent = "SELECT rowid FROM charges WHERE reference = ? AND made > datetime(?, '-1 hour')"
    charge = bank(recent, doubt["downstream_key"], doubt["created_at"])
    if charge is None:
        return {"verdict": "not_run"}
    return {"verdict": "done", "result": {"charge": charge[0]}}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path == "/reconcile":
            answer = reconcile(json.loads(request))
        else:
            answer = pay(self.path, self.headers["Onceward-Downstream-Key"])
        body = json.dumps(answer).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class Server(ThreadingHTTPServer):
    # With the default of 5, a request could wait in the kernel for longer than the settling delay.
    request_queue_size = 1024


bank("CREATE TABLE IF NOT EXISTS charges (path TEXT, reference TEXT, made TEXT)")
host, port = address.rsplit(":", 1)
Server((host, int(port)), Handler).serve_forever()
