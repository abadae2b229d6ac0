"""A worker that holds a true token, and then does not keep to the protocol.

    rogue.py PORT RUN TOKEN TRICK

It prints the broker's answer to its claim, and stays until the broker hangs up.
"""

import json
import pathlib
import re
import struct
import subprocess
import sys

WIRE = (pathlib.Path(__file__).parents[3] / "runner/microvm/wire.h").read_text()
FRAMES = {name: i for i, name in enumerate(re.findall(r"^    FRAME_(\w+)", WIRE, re.M), 1)}
VERSION = int(re.search(r"WIRE_VERSION = (\d+)", WIRE)[1])
NET_HTTP = 35
END = {"status": "exited", "exit_code": 0, "signal": 0, "duration_ns": 1, "cpu_us": 1}
END |= {"peak_memory_bytes": 1, "replayable": True, "details": {"pod": {"fault": "forged"}}}

port, run, token, trick = sys.argv[1:]


def connect():
    return subprocess.Popen(
        ["openssl", "s_client", "-quiet", "-nocommands", "-connect", f"127.0.0.1:{port}"]
        + ["-no-CAfile", "-no-CApath", "-no-CAstore", "-psk_identity", run, "-psk", token],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    )


def put(data):
    line.stdin.write(data)
    line.stdin.flush()


def send(name, number=0, body=b""):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    put(struct.pack("<III", FRAMES[name], number, len(body)) + body)


def await_frame(name):
    while True:
        kind, number, size = struct.unpack("<III", line.stdout.read(12))
        line.stdout.read(size)
        if kind == FRAMES[name]:
            return number


def play():
    while await_frame("FILE"):
        pass
    send("HELLO", VERSION)
    await_frame("ORDER")
    if trick == "place":
        return send("PLACE", 0, {"sandbox": {"read_only": [7]}})
    forged = {"broker": {"tenant": "rival"}, "pod": {"node": "forged"}, "version": "forged"}
    send("PLACE", 0, {"sandbox": {"uid": 1000, "extra": "forged"}, "kernel": "claimed"} | forged)
    send("READY", 0, {"ebpf": False, "now_ns": 1, "limits": {}})
    await_frame("START")
    send("OUTPUT", 1, b"before\n")
    if trick == "noise":
        put(b"\xff" * 64)
    elif trick == "witness":
        send("EVENT", 0, struct.pack("<qIIIII", 1, NET_HTTP, 0, 1, 2, 0))
    elif trick in ("result", "forge"):
        send("ENDED")
        send("RESULT", 0, json.dumps(END | {"exit_code": 999 * (trick == "result")}).encode() + b"\0")


line = connect()
while (answer := line.stdout.read(1).decode()) == "W":
    line.kill()
    line = connect()
print(answer or "refused", flush=True)
if answer == "A":
    play()
    line.stdout.read()
line.kill()
line.wait()
