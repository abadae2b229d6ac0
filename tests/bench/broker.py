"""The broker beside `sandtape run --json`, and under load. ROUNDS and JOBS size the two parts."""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

SANDTAPE = os.environ["SANDTAPE"]
PAIRS = 20 * int(os.environ.get("ROUNDS", 5))
JOBS = int(os.environ.get("JOBS", 1000))
CLIENTS = 50
TENANTS = 5


def sandtape(*words: str) -> str:
    return subprocess.run([SANDTAPE, *words], check=True, stdin=subprocess.DEVNULL,
                          stdout=subprocess.PIPE, text=True).stdout


def run_job(address: str, token: str, code: str) -> dict[str, Any]:
    connection = HTTPConnection(address, timeout=300)
    connection.request("POST", "/jobs?wait=290", json.dumps({"runtime": "sh", "code": code}),
                       {"Authorization": f"Bearer {token}"})
    job: dict[str, Any] = json.load(connection.getresponse())
    connection.close()
    return job


def resident_mib(pid: int) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 2**20


def compare(address: str, token: str) -> None:
    Path("job.sh").write_text("echo hello")
    direct: list[float] = []
    served: list[float] = []
    for _ in range(PAIRS):
        for times in direct, served:
            time.sleep(0.02)  # so that neither pays for the other's cleaning up
            start = time.perf_counter()
            result = (run_job(address, token, "echo hello") if times is served
                      else json.loads(sandtape("run", "--json", "--", "sh", "job.sh")))
            times.append((time.perf_counter() - start) * 1000)
            assert result["stdout"] == "hello\n", result
    alone, through = statistics.median(direct), statistics.median(served)
    print(f"| Added to a job: {through:.1f} ms over HTTP, {alone:.1f} ms by `run --json` "
          f"| {through - alone:.1f} ms | under 10 ms |")


def load(address: str, tokens: list[str], pid: int) -> None:
    memory: list[float] = []

    def one(number: int) -> bool:
        job = run_job(address, tokens[number % TENANTS], f"echo {number}")
        memory.append(resident_mib(pid))
        return job.get("stdout") == f"{number}\n" and bool(job["citation"])

    start = time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as clients:
        good = sum(clients.map(one, range(JOBS)))
    seconds = time.perf_counter() - start
    extra = len(sandtape("ls", "--json").splitlines()) - 2 * PAIRS - good
    fifth = JOBS // 5
    print(f"| {JOBS:,} jobs from {CLIENTS} clients, at {JOBS / seconds:.0f} a second "
          f"| {JOBS - good} lost, {extra} run twice | none |")
    print(f"| The broker's memory in the first fifth of them, and in the last "
          f"| {max(memory[:fifth]):.1f} MiB, {max(memory[-fifth:]):.1f} MiB | flat |")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["SANDTAPE_HOME"] = f"{scratch}/store"
        os.mkdir(f"{scratch}/work")
        os.chdir(f"{scratch}/work")
        tenants = [f"tenant{n}" for n in range(TENANTS)]
        for tenant in tenants:
            sandtape("tenant", "add", tenant)
        tokens = [sandtape("token", "create", tenant, "bench").strip() for tenant in tenants]
        sandtape("runtime", "add", "sh", "--file", "job.sh", "--grant", ",".join(tenants),
                 "--", "sh", "job.sh")
        with subprocess.Popen([SANDTAPE, "serve", "--listen", "127.0.0.1:0"], text=True,
                              stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as broker:
            try:
                assert broker.stdout
                address = broker.stdout.readline().strip().rpartition("/")[2]
                print("| Broker | Measured | Target |\n|---|--:|--:|")
                compare(address, tokens[0])
                load(address, tokens, broker.pid)
            finally:
                broker.terminate()


if __name__ == "__main__":
    main()
