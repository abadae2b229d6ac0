"""A client that speaks the protocol by hand, for the scenarios beside it."""
import json
import os
import queue
import subprocess
import sys
import tempfile
import threading
import time

SANDTAPE = os.environ["SANDTAPE"]
MODERN = "2026-07-28"
LEGACY = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"]
PREFIX = "io.modelcontextprotocol/"
INFO = {"name": "by-hand", "version": "1.2"}
DEADLINE_S = 60


def same(actual, expected):
    assert actual == expected, f"expected {expected!r:.2000}, got {actual!r:.2000}"


def contains(text, part):
    assert part in text, f"expected {part!r} in {text!r:.2000}"


def eventually(check):
    deadline = time.monotonic() + DEADLINE_S
    while not (found := check()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found


def sandtape(*words):
    return subprocess.run([SANDTAPE, *words], capture_output=True, text=True, check=True).stdout


def show(run):
    return json.loads(sandtape("show", run, "--json"))


def runs():
    return [json.loads(line) for line in sandtape("ls", "--json").splitlines()]


class Server:
    """On leaving, it must end cleanly, with nothing unread and nothing on standard error."""

    def __init__(self, *flags, version=MODERN, reading=True, **options):
        self.errors = tempfile.TemporaryFile("w+")
        self.process = subprocess.Popen(
            [SANDTAPE, "mcp", "--sensor", os.environ["TEST_SENSOR"], *flags],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self.errors, **options)
        self.version, self.last_id, self.status, self.log = version, 0, 0, ""
        self.lines, self.progress = queue.Queue(), []
        self.reader = threading.Thread(target=self.read_lines, daemon=True)
        if reading:
            self.reader.start()
        if version in LEGACY:
            self.greeting = self.ask("initialize", protocolVersion=version, capabilities={},
                                     clientInfo=INFO)
            self.notify("notifications/initialized")

    def __enter__(self):
        return self

    def __exit__(self, kind, *_):
        if kind:
            self.process.terminate()
        self.process.stdin.close()
        status = self.process.wait(DEADLINE_S)
        self.errors.seek(0)
        log = self.errors.read()
        sys.stderr.write(log)
        if kind:
            return
        same((status, log), (self.status, self.log))
        if self.reader.ident:
            same(self.receive(), None)

    def read_lines(self):
        for line in self.process.stdout:
            self.lines.put(line)
        self.lines.put(b"null")

    def write(self, data):
        self.process.stdin.write(data)
        self.process.stdin.flush()

    def send(self, message):
        self.write(json.dumps(message).encode() + b"\n")

    def next(self):
        line = self.lines.get(timeout=DEADLINE_S)
        assert len(line) < 10 << 20, "more than the SDK's buffer holds"
        return json.loads(line.decode())

    def receive(self):
        """The next message that is no progress, or None at the end."""
        while isinstance(message := self.next(), dict) and "method" in message:
            self.progress.append(message)
        return message

    def request(self, method, meta=None, **params):
        meta = dict(meta or {})
        if self.version == MODERN:
            meta = {PREFIX + "protocolVersion": MODERN, PREFIX + "clientCapabilities": {},
                    PREFIX + "clientInfo": INFO, **meta}
        self.last_id += 1
        return {"jsonrpc": "2.0", "method": method,
                "params": {**params, **({"_meta": meta} if meta else {})}, "id": self.last_id}

    def notify(self, method, **params):
        self.send({"jsonrpc": "2.0", "method": method, "params": params})

    def ask(self, method, meta=None, **params):
        self.send(self.request(method, meta, **params))
        reply = self.receive()
        same(reply["id"], self.last_id)
        return reply

    def begin(self, tool, meta=None, **arguments):
        self.send(self.request("tools/call", meta, name=tool, arguments=arguments))
        return self.last_id

    def begin_job(self, command="sleep 600", **arguments):
        """Returns the request's ID and the run's, once the job runs."""
        request = self.begin("run", {"progressToken": "job"}, command=command, **arguments)
        while not (words := self.next()["params"]["message"]).startswith("running "):
            pass
        return request, words.split()[1]

    def call(self, tool, **arguments):
        result = self.ask("tools/call", name=tool, arguments=arguments)["result"]
        assert not result["isError"], result
        same(json.loads(result["content"][0]["text"]), result["structuredContent"])
        return result["structuredContent"]

    def run(self, command, **arguments):
        return self.call("run", command=command, **arguments)

    def refusal(self, tool, **arguments):
        result = self.ask("tools/call", name=tool, arguments=arguments)["result"]
        assert result["isError"] and "structuredContent" not in result, result
        return result["content"][0]["text"]
