#!/usr/bin/env python3
"""Verifies a sandtape tape from docs/format.md alone; it shares no code with sandtape.

usage: verify_tape.py TAPE KEY.pub [--events]

It prints the verdict and the citation, and exits as `sandtape verify` does. With --events it first
prints each event's seq, time, kind, process, pid and path (in hex). Shared content that the tape
does not hold is left unchecked. It needs python3-lz4 and python3-cryptography.
"""

import base64
import hashlib
import json
import sqlite3
import struct
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import lz4.block
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

EVIDENCE = {
    "manifest": "start_json end_json seal signature",
    "blocks": "first_seq count last_ns kinds size chain data",
    "chunks": "sha256 size data",
    "contents": "sha256 size list",
    "tombstones": "entry",
}
PLAIN = {
    "run": "run_id status exit_code signal command principal hostname workspace started "
    "duration_ms cpu_ms peak_memory_bytes labels traceparent policy_sha256 image parent isolation "
    "sensor record replayable complete events processes created modified deleted connections "
    "denials gaps packages stdout_bytes stderr_bytes",
    "processes": "run_id process parent pid ppid path command cwd sha256 started start_us "
    "duration_us exit_code signal cpu_us peak_memory_bytes read_bytes write_bytes start_seq "
    "exec_seq exit_seq",
    "files": "run_id path reads execs writes deletes failures input first_seq last_seq reader "
    "writer input_sha256 output_sha256",
    "changes": "run_id path change type mode size sha256 old_sha256",
    "connections": "run_id seq time kind process pid result host address port protocol verdict "
    "rule connection bytes_sent bytes_received method url status reason",
    "denials": "run_id seq time kind process pid result target detail",
    "usage": "run_id seq time cpu_us anon_bytes cache_bytes read_bytes write_bytes disk_bytes "
    "processes",
    "packages": "run_id seq time manager name version path inferred",
    "notices": "run_id seq time kind process pid name value detail",
}
GAP = 54
PATH, SIZE, SHA256, KEPT = 1, 3, 4, 5
INT, BOOL, HASH = 1, 2, 6
CHUNK = 65536
BLOCK_LIMIT = 20 << 20
MASK = (1 << 64) - 1


class Altered(Exception):
    """The tape is not as it was recorded."""


class Absent(Exception):
    """A row of content is not on the tape."""


class Text(bytes):
    """A TEXT value, which need not be UTF-8."""


def require(condition: object, what: str) -> None:
    if not condition:
        raise Altered(what)


def sha256(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def u64(*numbers: int) -> bytes:
    return b"".join(struct.pack("<Q", number & MASK) for number in numbers)


def unpack(data: bytes, size: int, limit: int) -> bytes:
    require(len(data) <= size <= limit, "a packed size")
    if len(data) < size:
        data = lz4.block.decompress(data, uncompressed_size=size)
    require(len(data) == size, "a packed size")
    return data


def signed_by(key: bytes, signature: bytes, message: bytes) -> bool:
    try:
        Ed25519PublicKey.from_public_bytes(key).verify(signature, message)
    except InvalidSignature:
        return False
    return True


def to_delta(value: int) -> int:
    return (value >> 1) ^ -(value & 1)


class Stream:
    def __init__(self, data: bytes = b"") -> None:
        self.data, self.at = data, 0

    def take(self, count: int) -> bytes:
        self.at += count
        require(self.at <= len(self.data), "a stream is too short")
        return self.data[self.at - count : self.at]

    def varint(self) -> int:
        value = 0
        for shift in range(0, 70, 7):
            byte = self.take(1)[0]
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value & MASK
        raise Altered("a varint is too long")

    def delta(self) -> int:
        return to_delta(self.varint())


@dataclass
class Event:
    time: int
    kind: int
    process: int
    pid: int
    numbers: dict[int, int]
    strings: dict[int, bytes]


class Block:
    def __init__(self, data: bytes) -> None:
        whole = Stream(data)
        listed = [(whole.varint(), whole.varint()) for _ in range(whole.varint())]
        ids = [number for number, _ in listed]
        require(ids == sorted(set(ids)), "the order of streams")
        self.streams = [Stream() for _ in range(8 + 256)]
        for number, length in listed:
            self.streams[number] = Stream(whole.take(length))
        require(whole.at == len(data), "bytes after the streams")
        self.shapes: list[tuple[int, list[tuple[int, int]]]] = []
        self.strings: list[bytes] = []
        self.types: dict[int, int] = {}
        self.latest: dict[int, int] = {}
        self.by_path: dict[int, dict[int, int]] = {}
        self.string_bytes = 0

    def shape(self) -> tuple[int, list[tuple[int, int]]]:
        stream = self.streams[0]
        index = stream.varint()
        if index == len(self.shapes):
            kind, _result, count = stream.varint(), stream.varint(), stream.varint()
            require(count <= 16, "too many fields")
            fields = [(stream.varint(), stream.varint()) for _ in range(count)]
            numbers = [0] + [field for field, _ in fields]
            require(numbers == sorted(set(numbers)), "the order of fields")
            for field, kind_of_value in fields:
                require(INT <= kind_of_value <= HASH, "an unknown type")
                require(self.types.setdefault(field, kind_of_value) == kind_of_value, "two types")
            self.shapes.append((kind, fields))
        return self.shapes[index]

    def string(self, field: int, predicted: int) -> int:
        stream = self.streams[8 + field]
        code = stream.varint()
        if code:
            return (predicted + to_delta(code - 1)) & MASK
        if self.types[field] == HASH:
            self.strings.append(self.streams[5].take(32))
        else:
            prefix, rest = stream.varint(), stream.varint()
            before = self.strings[self.latest[field]] if field in self.latest else b""
            require(prefix <= len(before), "a prefix is too long")
            self.strings.append(before[:prefix] + self.streams[4].take(rest))
        return len(self.strings) - 1

    def event(self, previous: Event) -> Event:
        kind, fields = self.shape()
        time = previous.time + self.streams[1].varint()
        step = self.streams[2].delta()
        process, pid = previous.process + step, previous.pid + step + self.streams[3].delta()
        require(0 <= process < 1 << 32 and 0 <= pid < 1 << 32, "a process is out of range")
        event = Event(time, kind, process, pid, {}, {})
        values: dict[int, int] = {}
        model: dict[int, int] = {}
        for field, kind_of_value in fields:
            predicted = model.get(field, self.latest.get(field, 0))
            if kind_of_value in (INT, BOOL):
                value = (predicted + self.streams[8 + field].delta()) & MASK
                event.numbers[field] = value
            else:
                value = self.string(field, predicted)
                event.strings[field] = self.strings[value]
                self.string_bytes += len(self.strings[value])
                require(self.string_bytes <= BLOCK_LIMIT, "a block is too large")
            values[field] = self.latest[field] = value
            if field == PATH:
                model, self.by_path[value] = self.by_path.get(value, {}), values
        return event

    def events(self, count: int) -> list[Event]:
        require(1 <= count <= 4096, "a block's count")
        events = [Event(0, 0, 0, 0, {}, {})]
        for _ in range(count):
            events.append(self.event(events[-1]))
        require(all(s.at == len(s.data) for s in self.streams), "a stream is not used up")
        return events[1:]


class Tape:
    def __init__(self, path: str) -> None:
        self.db = sqlite3.connect(Path(path).resolve().as_uri() + "?mode=ro", uri=True)
        self.db.text_factory = Text
        self.check_file()
        rows = self.db.execute("SELECT * FROM manifest").fetchall()
        require(len(rows) == 1, "the manifest")
        self.start, self.end, self.seal, self.signature = rows[0]
        self.id: str = json.loads(self.start)["id"]
        self.link = sha256(self.start)
        self.count = 0
        self.signers: set[bytes] = set()
        self.erased: set[bytes] = set()

    def check_file(self) -> None:
        marks = {"application_id": 0x53544150, "user_version": 1, "integrity_check": b"ok"}
        for pragma, value in marks.items():
            require(self.db.execute(f"PRAGMA {pragma}").fetchone()[0] == value, pragma)
        tables = EVIDENCE | PLAIN
        schema = {(b"table", name.encode()) for name in tables}
        schema |= {(b"index", b"sqlite_autoindex_%b_1" % t) for t in (b"chunks", b"contents")}
        require(set(self.db.execute("SELECT type, name FROM sqlite_master")) == schema, "schema")
        for name, columns in tables.items():
            found = [row[1].decode() for row in self.db.execute(f"PRAGMA table_xinfo({name})")]
            require(found == columns.split(), f"the columns of {name}")

    def events(self) -> Iterator[Event]:
        time = 0
        for *numbers, chain, data in self.db.execute("SELECT * FROM blocks ORDER BY first_seq"):
            first_seq, count, last_ns, kinds, size = numbers
            self.link = sha256(self.link + u64(*numbers) + data)
            require(first_seq == self.count + 1 and chain == self.link, f"block {first_seq}")
            events = Block(unpack(data, size, BLOCK_LIMIT)).events(count)
            require(time <= events[0].time and events[-1].time == last_ns, "a block's times")
            require(sum({1 << min(e.kind, 63) for e in events}) == kinds & MASK, "a block's kinds")
            self.count, time = self.count + count, last_ns
            yield from events

    def row(self, table: str, digest: bytes) -> tuple[int, bytes]:
        row = self.db.execute(f"SELECT * FROM {table} WHERE sha256 = ?", (digest,)).fetchone()
        if row is None:
            raise Absent
        return row[1], row[2]

    def chunk(self, digest: bytes) -> bytes:
        size, data = self.row("chunks", digest)
        return unpack(data, size, CHUNK)

    def pieces(self, digest: bytes, size: int) -> Iterator[bytes]:
        whole = self.db.execute("SELECT 1 FROM chunks WHERE sha256 = ?", (digest,)).fetchone()
        if 0 < size <= CHUNK and whole:
            yield self.chunk(digest)
        elif size:
            listed_size, entries = self.row("contents", digest)
            require(listed_size == size, "a content's size")
            for part, repeat in struct.iter_unpack("<32sI", entries):
                require(repeat >= 1, "an empty entry")
                for _ in range(repeat):
                    piece = self.chunk(part) if any(part) else bytes(min(size, CHUNK))
                    require(0 < len(piece) == min(size, CHUNK), "a chunk's size")
                    size -= len(piece)
                    yield piece

    def check_content(self, digest: bytes, size: int, kept: int) -> None:
        hasher, length = hashlib.sha256(), 0
        try:
            for piece in self.pieces(digest, size):
                hasher.update(piece)
                length += len(piece)
        except Absent:
            require(kept == 2 or digest in self.erased, f"content {digest.hex()} is missing")
        else:
            require((hasher.digest(), length) == (digest, size), f"content {digest.hex()}")

    def check_chunks_and_tombstones(self) -> None:
        for digest, size, data in self.db.execute("SELECT * FROM chunks"):
            require(sha256(unpack(data, size, CHUNK)) == digest, "a chunk")
        for (entry,) in self.db.execute("SELECT * FROM tombstones"):
            note = json.loads(entry)
            body, _, ending = entry.rpartition(b',"sig":"')
            key, signature = bytes.fromhex(note["key"]), base64.b64decode(ending[:-2])
            require(signed_by(key, signature, b"sandtape ledger 1\n" + body + b"}"), "a tombstone")
            require((note["kind"], note["run"]) == ("tombstone", self.id), "a tombstone")
            self.signers.add(key)
            self.erased.update(bytes.fromhex(digest) for digest in note["sha256"])

    def table_digest(self, name: str) -> str:
        hasher = hashlib.sha256()
        for row in self.db.execute(f"SELECT * FROM {name} ORDER BY 2"):
            for value in row:
                if isinstance(value, Text):
                    hasher.update(b"t" + u64(len(value)) + value)
                else:
                    require(value is None or isinstance(value, int), f"a value in {name}")
                    hasher.update(b"n" + u64(0) if value is None else b"i" + u64(value))
        return hasher.hexdigest()

    def check_seal(self) -> None:
        key = bytes.fromhex(self.seal.split()[-1].decode())
        lines = [
            "sandtape seal 1",
            f"run {self.id}",
            f"start {sha256(self.start).hex()}",
            f"end {sha256(self.end).hex()}",
            f"events {self.count}",
            f"chain {self.link.hex()}",
            *(f"table {name} {self.table_digest(name)}" for name in PLAIN),
            f"key {key.hex()}",
        ]
        require(self.seal == "".join(line + "\n" for line in lines).encode(), "the seal's text")
        require(signed_by(key, self.signature, self.seal), "the seal's signature")
        self.signers.add(key)


def verify(path: str, trusted: bytes, show_events: bool) -> tuple[int, str]:
    tape = Tape(path)
    checked: set[tuple[bytes, int, int]] = set()
    has_gap = False
    tape.check_chunks_and_tombstones()
    for seq, e in enumerate(tape.events(), start=1):
        if show_events:
            print(seq, e.time, e.kind, e.process, e.pid, e.strings.get(PATH, b"").hex())
        has_gap |= e.kind == GAP
        claim = (e.strings.get(SHA256, b""), e.numbers.get(SIZE, 0), e.numbers.get(KEPT, 0))
        if claim[0] and claim[2] in (1, 2) and claim not in checked:
            tape.check_content(*claim)
            checked.add(claim)
    sealed = (tape.end, tape.seal, tape.signature) != (None, None, None)
    if sealed:
        tape.check_seal()
    citation = f"sandtape:{tape.id}:{sha256(tape.seal).hex()[:32]}" if sealed else "(no seal)"
    if tape.signers - {trusted}:
        return 4, f"untrusted {citation}"
    return (3, f"incomplete {citation}") if has_gap or not sealed else (0, f"complete {citation}")


def main() -> int:
    if len(sys.argv) < 3:
        print(__doc__, file=sys.stderr)
        return 2
    key = base64.b64decode(Path(sys.argv[2]).read_text().splitlines()[1])[-32:]
    try:
        status, verdict = verify(sys.argv[1], key, "--events" in sys.argv[3:])
    except (Altered, sqlite3.Error, struct.error, lz4.block.LZ4BlockError) as error:
        status, verdict = 1, f"altered: {error}"
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        status, verdict = 1, f"altered: a malformed value ({error})"
    print(verdict)
    return status


if __name__ == "__main__":
    sys.exit(main())
