"""usage: protocol.py SCENARIO [ARGUMENT]. Messages, generations, cancellation and endings."""
import json
import os
import signal
import subprocess
import sys

from client import (DEADLINE_S, LEGACY, MODERN, PREFIX, SANDTAPE, Server, contains, eventually,
                    runs, same, sandtape, show)


def code(reply):
    return reply["error"]["code"]


def legacy():
    for version in LEGACY:
        with Server(version=version) as s:
            same(s.greeting["result"]["protocolVersion"], version)
            same(s.greeting["result"]["serverInfo"]["name"], "sandtape")
            same(s.greeting["result"]["capabilities"], {"tools": {}})
            same(s.ask("ping")["result"], {})
            same(list(s.ask("tools/list")["result"]), ["tools"])
    with Server(version=None) as s:
        same(s.ask("ping")["result"], {})
        contains(s.ask("tools/list")["error"]["message"], "initialize")
        same(code(s.ask("initialize")), -32602)
        reply = s.ask("initialize", protocolVersion="2031-01-01", capabilities={})
        same(reply["result"]["protocolVersion"], LEGACY[-1])
        same(s.run("echo old")["stdout"], "old\n")
        same(code(s.ask("resources/list")), -32601)
        same(code(s.ask("tools/list", cursor="x")), -32602)


def modern():
    with Server() as s:
        found = s.ask("server/discover")["result"]
        same(sorted(found["supportedVersions"]), LEGACY + [MODERN])
        same((found["resultType"], found["cacheScope"]), ("complete", "private"))
        same(found["_meta"][PREFIX + "serverInfo"]["name"], "sandtape")
        assert s.ask("tools/list")["result"]["ttlMs"] > 0
        same(code(s.ask("ping")), -32601)
        error = s.ask("tools/list", {PREFIX + "protocolVersion": "2031-01-01"})["error"]
        same((error["code"], error["data"]),
             (-32022, {"supported": found["supportedVersions"], "requested": "2031-01-01"}))
        same(code(s.ask("tools/list", {PREFIX + "clientCapabilities": None})), -32602)
        same(code(s.ask("tools/call", name="nothing")), -32602)
        same(code(s.ask("tools/call", name="run", arguments=[])), -32602)
        trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
        result = s.ask("tools/call", {"traceparent": trace}, name="run",
                       arguments={"command": "true"})["result"]
        same(result["resultType"], "complete")
        sealed = show(result["structuredContent"]["id"])
        contains(sealed["traceparent"], trace[:35])
        same(sealed["start_details"]["mcp"], {"name": "by-hand", "version": "1.2", "protocol": MODERN})
        s.version = None
        same(code(s.ask("server/discover")), -32602)


def batches():
    with Server(version="2025-03-26") as s:
        run = s.request("tools/call", name="run", arguments={"command": "echo in a batch"})
        note = {"jsonrpc": "2.0", "method": "notifications/initialized"}
        s.send([run, note, s.request("ping"), 7])
        replies = {reply["id"]: reply for reply in s.receive()}
        same(replies[run["id"]]["result"]["structuredContent"]["stdout"], "in a batch\n")
        same((len(replies), replies[s.last_id]["result"], code(replies[None])), (3, {}, -32600))
        s.send([note])
        for wrong in [], [note] * 65:
            s.send(wrong)
            same(code(s.receive()), -32600)
    with Server(version="2025-06-18") as s:
        s.send([s.request("ping")])
        contains(s.receive()["error"]["message"], "2025-03-26")


def malformed():
    ping = b'{"jsonrpc":"2.0","method":"ping","params":%s,"id":"mine"}'
    cases = [
        (b"hello", -32700, None),
        (b'{"jsonrpc":"2.0","id":"mine","method":', -32700, "mine"),
        (ping % b'{"a":"\xff"}', -32700, "mine"),
        (ping % b'{"a":"\\ud800"}', -32700, "mine"),
        (ping % b'{"a":1,"a":2}', -32700, "mine"),
        (b"\0", -32700, None),
        (b"42", -32600, None),
        (b'{"id":"mine","method":"ping"}', -32600, "mine"),
        (b'{"jsonrpc":"2.0","id":"mine","method":7}', -32600, "mine"),
        (b'{"jsonrpc":"2.0","id":null,"method":"ping"}', -32600, None),
        (b'{"jsonrpc":"2.0","id":1.5,"method":"ping"}', -32600, None),
        (b'{"jsonrpc":"2.0","id":"mine","method":"ping\\u0000x"}', -32601, "mine"),
        (ping % b"[]", -32602, "mine"),
        (ping % b'{"_meta":3}', -32602, "mine"),
        (ping % (b'{"a":' + b"[" * 63 + b"]" * 63 + b"}"), -32600, "mine"),
        (b"[" * 1_000_000, -32600, None),
        (ping % (b'{"a":[' + b"0," * 100_000 + b"0]}"), -32600, "mine"),
        (ping % (b'{"id":"inner","a":"' + b"x" * (16 << 20) + b'"}'), -32600, "mine"),
    ]
    with Server(version=LEGACY[-1]) as s:
        for line, expected, request in cases:
            s.write(line + b"\n")
            reply = s.receive()
            same((line[:80], code(reply), reply.get("id")), (line[:80], expected, request))
        s.write(b'\n \r\n{"jsonrpc":"2.0","id":9,"result":{}}\n')
        s.notify("notifications/unheard_of")
        s.notify("notifications/cancelled", requestId=12345)
        s.notify("notifications/cancelled")
        s.notify("tools/call", name="run", arguments={"command": "true"})
        for line in b"\xef\xbb\xbf" + ping % b"{}", ping % (b'{"a":' + b"[" * 62 + b"]" * 62 + b"}"):
            s.write(line + b"\r\n")
            same(s.receive(), {"jsonrpc": "2.0", "id": "mine", "result": {}})
    same(runs(), [])


def cancellation(version):
    with Server("--jobs", "1", version=version) as s:
        request, run = s.begin_job("echo begun; sleep 600")
        eventually(lambda: s.call("read_output", run=run)["content"] == "begun\n")
        s.send({**s.request("tools/list"), "id": request})
        same(code(s.receive()), -32600)
        waiting = s.begin("run", {"progressToken": 5}, command="echo never")
        eventually(lambda: s.next()["params"] == {"progressToken": 5, "progress": 0,
                                                  "message": "waiting for its turn"})
        s.notify("notifications/cancelled", requestId=waiting)
        s.notify("notifications/cancelled", requestId=request, reason="enough")
        same(s.run("echo next")["stdout"], "next\n")
        same(s.call("inspect", run=run)["status"], "cancelled")
        assert s.call("verify", citation=run)["ok"]
        same(len(runs()), 2)
        if version == MODERN:
            same(s.call("replay", run=run)["replay"]["status"], "cancelled")


def progress():
    with Server() as s:
        s.run("true")
        same(s.progress, [])
        s.begin("run", {"progressToken": "p"}, command="sleep 600")
        steps = [s.next()["params"] for _ in range(3)]
        s.notify("notifications/cancelled", requestId=s.last_id)
        same({step["progressToken"] for step in steps}, {"p"})
        assert steps[0]["progress"] < steps[1]["progress"] < steps[2]["progress"], steps


def crowd():
    with Server("--jobs", "3") as s:
        first, _ = s.begin_job()
        asked = {s.begin("run", command=f"echo {n}"): f"{n}\n" for n in range(5)}
        replies = [s.receive() for _ in asked]
        same({r["id"]: r["result"]["structuredContent"]["stdout"] for r in replies}, asked)
        held = [s.begin("run", command="sleep 600") for _ in range(255)]
        contains(s.refusal("run", command="true"), "busy")
        for request in *reversed(held), first:
            s.notify("notifications/cancelled", requestId=request)


def endings():
    def status(s):
        return s.receive()["result"]["structuredContent"]["status"]

    with Server() as s:
        s.begin_job()
        s.process.stdin.close()
        same(status(s), "cancelled")
    with Server("--jobs", "1") as s:
        s.begin_job()
        s.begin("run", command="true")
        s.ask("tools/list")
        s.process.terminate()
        contains(s.receive()["result"]["content"][0]["text"], "stopped")
        same(status(s), "cancelled")
    with Server(reading=False) as s:
        s.process.stdout.close()
        s.process.wait(DEADLINE_S)


def killed():
    with Server() as s:
        _, run = s.begin_job()
        worker = subprocess.check_output(["ps", "-o", "pid=", "--ppid", str(s.process.pid)])
        os.kill(int(worker), signal.SIGKILL)
        result = s.receive()["result"]
        assert result["isError"]
        contains(result["content"][0]["text"], f"SIGKILL without a result, while running {run}")
        eventually(lambda: s.call("inspect", run=run)["status"] == "interrupted")

        _, run = s.begin_job()
        s.process.kill()
        s.status = -signal.SIGKILL
    eventually(lambda: show(run)["status"] == "cancelled")
    sandtape("verify", run)


def files_as_streams():
    with Server() as s, open("in", "w") as requests:
        print(*(json.dumps(s.request("tools/list")) for _ in range(3)), sep="\n", end="", file=requests)
    with open("in") as requests, open("out", "w") as replies:
        subprocess.run([SANDTAPE, "mcp"], stdin=requests, stdout=replies, check=True, timeout=DEADLINE_S)
    with open("out") as replies:
        same([json.loads(line)["id"] for line in replies], [1, 2, 3])


def slow_reader():
    with Server(reading=False) as s:
        request = s.begin("run", command="sleep 600")
        run = eventually(runs)[0]["id"]
        for _ in range(100):
            s.send(s.request("tools/list"))
        s.notify("notifications/cancelled", requestId=request)
        eventually(lambda: show(run)["status"] == "cancelled")
        s.reader.start()
        same([s.receive()["id"] for _ in range(100)], list(range(2, 102)))


def schemas(folder):
    import jsonschema

    for version in LEGACY + [MODERN]:
        with open(f"{folder}/{version}/schema.json") as file:
            whole = json.load(file)
        place = "$defs" if "$defs" in whole else "definitions"

        def check(value, name):
            jsonschema.validators.validator_for(whole)({**whole, "$ref": f"#/{place}/{name}"}).validate(value)

        def result(reply, name):
            check(reply, "JSONRPCMessage")
            check(reply["result"], name)
            return reply["result"]

        with Server(version=version) as s:
            if version == MODERN:
                result(s.ask("server/discover"), "DiscoverResult")
                check(s.ask("tools/list", {PREFIX + "protocolVersion": "1"}),
                      "UnsupportedProtocolVersionError")
            else:
                result(s.greeting, "InitializeResult")
            result(s.ask("tools/list"), "ListToolsResult")
            for arguments in {"command": "printf GIF89a >a.gif"}, {}:
                result(s.ask("tools/call", {"progressToken": 1}, name="run", arguments=arguments),
                       "CallToolResult")
            picture = {"run": show("last")["id"], "path": "a.gif", "image": True}
            result(s.ask("tools/call", name="read_file", arguments=picture), "CallToolResult")
            check(s.progress[0], "ProgressNotification")
            check(s.ask("nothing"), "JSONRPCMessage")
            if version >= "2025-11-25":
                s.write(b"{\n")
                check(s.receive(), "JSONRPCErrorResponse")


globals()[sys.argv[1]](*sys.argv[2:])
