#!/usr/bin/env python3
"""A client of `sandtape serve`, on the standard library alone.

    SANDTAPE_URL=http://127.0.0.1:7411 SANDTAPE_TOKEN=stk_... client.py RUNTIME CODE [INPUT...]
"""

from __future__ import annotations

import hashlib
import json
import os
import sys
import time
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from http.client import HTTPResponse
from pathlib import Path
from typing import Any, TypedDict, cast
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import Request, urlopen


class Artifact(TypedDict):
    path: str
    size: int
    sha256: str
    url: str


class Check(TypedDict):
    verdict: str
    stdout: str | None


class Job(TypedDict):
    id: str
    status: str
    reason: str | None
    finished: str | None
    exit_code: int | None
    stdout: str | None
    stderr: str | None
    citation: str | None
    artifacts: list[Artifact]
    check: Check | None


class Refused(Exception):
    """The broker answered with RFC 9457 problem details."""


@dataclass(frozen=True)
class Broker:
    url: str
    token: str
    patience_s: float = 120

    def upload(self, path: Path) -> str:
        """Returns the input's ID."""
        with self._open(f"/inputs?name={quote(path.name)}", path.read_bytes()) as reply:
            return str(json.load(reply)["id"])

    def submit(self, runtime: str, code: str, input_ids: Sequence[str] = (),
               labels: dict[str, str] | None = None) -> Job:
        """The key makes it safe to send again, as _open does after a failure."""
        body = {"runtime": runtime, "code": code, "input_ids": list(input_ids), "labels": labels,
                "idempotency_key": str(uuid.uuid4())}
        return self._job("/jobs", json.dumps(body).encode())

    def wait(self, job: Job) -> Job:
        while not job["finished"]:
            job = self._job(f"/jobs/{job['id']}?wait=30")
        return job

    def follow(self, job: Job) -> Iterator[tuple[str, dict[str, Any]]]:
        """Yields each message's name and data, up to `end`."""
        with self._open(f"/jobs/{job['id']}/events") as reply:
            name = ""
            for line in reply:
                field, _, value = line.decode().rstrip("\n").partition(": ")
                if field == "event":
                    name = value
                elif field == "data":
                    yield name, json.loads(value)

    def download(self, artifact: Artifact) -> bytes:
        with self._open(artifact["url"]) as reply:
            content = reply.read()
        if hashlib.sha256(content).hexdigest() != artifact["sha256"]:
            raise ValueError(f"{artifact['path']} is not what the job wrote")
        return content

    def _job(self, path: str, body: bytes | None = None) -> Job:
        with self._open(path, body) as reply:
            return cast(Job, json.load(reply))

    def _open(self, path: str, body: bytes | None = None) -> HTTPResponse:
        request = Request(self.url + path, body, {"Authorization": f"Bearer {self.token}"})
        deadline = time.monotonic() + self.patience_s
        while True:
            try:
                return cast(HTTPResponse, urlopen(request, timeout=60))
            except HTTPError as error:
                pause = int(error.headers.get("Retry-After", 0))
                if not pause or time.monotonic() + pause > deadline:
                    raise Refused("{title}: {detail}".format(**json.load(error))) from None
                time.sleep(pause)
            except OSError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(1)


def main(runtime: str, code: str, *inputs: str) -> int:
    broker = Broker(os.environ["SANDTAPE_URL"], os.environ["SANDTAPE_TOKEN"])
    input_ids = [broker.upload(Path(name)) for name in inputs]
    job = broker.submit(runtime, Path(code).read_text(encoding="utf-8"), input_ids)
    for name, data in broker.follow(job):
        if name in ("stdout", "stderr"):
            for line in data["text"].splitlines():
                print("".join(c if c.isprintable() else ascii(c)[1:-1] for c in line))
    job = broker.wait(job)
    for artifact in job["artifacts"]:
        print(f"artifact   {artifact['path']}, {len(broker.download(artifact))} bytes")
    verdict = job["check"]["verdict"] if job["check"] else "none"
    print(f"{job['status']} {job['exit_code']}, check {verdict}, {job['citation']}")
    return 0 if job["exit_code"] == 0 and verdict in ("none", "passed") else 1


if __name__ == "__main__":
    try:
        sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 2 else __doc__)
    except Refused as refusal:
        sys.exit(str(refusal))
