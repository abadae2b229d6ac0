"""Times `sandtape ui last` on a pseudo-terminal: usage: ui.py SANDTAPE ROUNDS.

A key's time runs from writing it to the last byte of the frame that answers it. To know which
frame that is, each key is followed by ^L, which repaints: the answer ends where the repainting
starts. Memory is the process's peak, background threads included.
"""

import fcntl
import os
import pty
import re
import select
import statistics
import struct
import sys
import termios
import time

ROWS, COLUMNS = 50, 160
CLEAR = b"\x1b[H\x1b[2J"
PATIENCE_S = 60

TOUR = "2gjjjj  GkkzzfffFwwWHHLL$" "3Gkk\rqgj\rq" "4Gkg jjjwwhl" "5706lllLLL$hhhkk\r7hhl1"


class Session:
    def __init__(self, sandtape: str, *arguments: str) -> None:
        self.started = time.perf_counter()
        self.pid, self.fd = pty.fork()
        if self.pid == 0:
            fcntl.ioctl(0, termios.TIOCSWINSZ, struct.pack("4H", ROWS, COLUMNS, 0, 0))
            os.execve(sandtape, [sandtape, "ui", *arguments],
                      os.environ | {"TERM": "xterm-256color", "LC_ALL": "C.UTF-8"})
        self.unread = b""

    def wait_for(self, pattern: bytes) -> float:
        while not (found := re.search(pattern, self.unread)):
            if not select.select([self.fd], [], [], PATIENCE_S)[0]:
                sys.exit(f"the screen never showed {pattern!r}")
            self.unread += os.read(self.fd, 1 << 16)
        self.unread = self.unread[found.end():]
        return time.perf_counter()

    def press(self, key: str) -> float:
        before = time.perf_counter()
        os.write(self.fd, key.encode() + b"\x0c")
        return self.wait_for(re.escape(CLEAR)) - before

    def settle(self, pattern: str) -> float:
        """Repaints until the screen has the text."""
        deadline = time.perf_counter() + PATIENCE_S
        while time.perf_counter() < deadline:
            self.press("")
            while select.select([self.fd], [], [], 0.05)[0]:
                self.unread += os.read(self.fd, 1 << 16)
            if re.search(pattern.encode(), self.unread):
                return time.perf_counter()
        sys.exit(f"the screen never showed {pattern!r}")

    def close(self) -> float:
        """Gives the peak memory in MiB."""
        os.write(self.fd, b"Q")
        self.wait_for(rb"\x1b\[\?1049l")
        usage = os.wait4(self.pid, 0)[2]
        os.close(self.fd)
        return usage.ru_maxrss / 1024


def first_screen(sandtape: str, shown: bytes, *arguments: str) -> float:
    session = Session(sandtape, *arguments)
    seconds = session.wait_for(shown) - session.started
    session.close()
    return seconds


def row(what: str, value: float, unit: str, target: int | None = None) -> None:
    verdict = f"under {target} {unit}: {'met' if value < target else 'MISSED'}" if target else ""
    print(f"| {what} | {value:.0f} {unit} | {verdict} |")


def main(sandtape: str, rounds: int) -> None:
    first_screen(sandtape, b"build.sh")  # the catalog takes the new tape in
    run = statistics.median(first_screen(sandtape, b"help", "last") for _ in range(rounds))
    runs = statistics.median(first_screen(sandtape, b"build.sh") for _ in range(rounds))

    session = Session(sandtape, "last")
    session.wait_for(b"help")
    early = [session.press(key) for key in "2kk3jj4jj61"]
    indexed = session.settle("sealed|verified") - session.started
    keys = [(session.press(key), key) for key in TOUR]
    verified = session.settle("verified") - session.started
    keys += [(session.press(key), key) for key in "/unit4242.\r"]
    session.settle(r"[1-9] matches(?! so far)")
    keys += [(session.press(key), key) for key in "nnN342q$4gjjj\r"]
    session.settle("version")
    keys += [(session.press(key), key) for key in "qb"]
    session.settle("written by")
    memory = session.close()

    print(f"| One million events, {COLUMNS} by {ROWS} | Measured | Target |\n|---|--:|---|")
    row("First screen of the run", run * 1000, "ms", 200)
    row("First screen of the list", runs * 1000, "ms", 200)
    row("Slowest key while the tape is being read", max(early) * 1000, "ms", 50)
    row(f"Median of {len(keys)} keys, in all tabs", statistics.median(k[0] for k in keys) * 1000, "ms", 50)
    row(f"Slowest of them, {max(keys)[1]!r}", max(keys)[0] * 1000, "ms", 50)
    row("Peak memory, with verification, a history and a lineage", memory, "MiB", 200)
    row("Whole tape read after", indexed * 1000, "ms")
    row("Verified after", verified * 1000, "ms")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
