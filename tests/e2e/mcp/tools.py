"""usage: tools.py SCENARIO. What each tool does, and what it refuses."""
import base64
import hashlib
import json
import os
import shutil
import sqlite3
import sys
from pathlib import Path

from client import Server, contains, runs, same, sandtape, show


def changes(result):
    return {os.path.basename(c["path"]): c["change"] for c in result["changes"]}


def record(*words):
    return json.loads(sandtape("run", "--json", "--sensor", os.environ["TEST_SENSOR"], *words))


def pages(s, tool, **arguments):
    offset, found = 0, []
    while offset is not None:
        found.append(s.call(tool, offset=offset, **arguments))
        offset = found[-1]["next_offset"]
    return found


def result_object():
    Path("given").write_text("from the host\n")
    with Server("--label", "team=audit") as s:
        result = s.run("cat given - | tee made; echo oops >&2; exit 3", stdin="a\0b",
                       labels={"ticket": "42"})
        same((result["status"], result["exit_code"], result["stdout"], result["stderr"]),
             ("exited", 3, "from the host\na\0b", "oops\n"))
        same((changes(result), result["labels"]), ({"made": "created"}, {"team": "audit", "ticket": "42"}))
        same(list(result), list(record("--", "true")))
        same(os.listdir(), ["given"])
        sandtape("verify", result["citation"])
        same(s.run("cat; ls")["stdout"], "given\n")


FILES = [{"path": "bin/job", "content": "#!/bin/sh\nod -An -tx1 data; ls\n", "executable": True},
         {"path": "./data", "content_b64": "AP\n8="}, {"path": "empty", "content": ""}]


def files_in_a_workspace():
    Path("data").write_text("the host's")
    Path("kept").touch()
    Path("../outside").write_text("untouched")
    os.symlink(os.path.abspath("../outside"), "link")
    with Server(umask=0o077) as s:
        result = s.run("bin/job", files=FILES)
        same(result["stdout"], " 00 ff\nbin\ndata\nempty\nkept\nlink\n")
        same(changes(result), {"bin": "created", "job": "created", "data": "modified", "empty": "created"})
        same(s.call("replay", run=result["id"])["verdict"], "reproduced")
        script = {"content": "echo replaced", "executable": True}
        result = s.run("./link; ./kept", files=[{"path": name, **script} for name in ("link", "kept")])
        same(result["stdout"], "replaced\n" * 2)
    same((Path("data").read_text(), Path("../outside").read_text()), ("the host's", "untouched"))


def files_alone():
    Path("private").touch()
    with Server("--no-workspace", umask=0o077) as s:
        result = s.run("bin/job; echo x >out", files=FILES)
        same((result["stdout"], changes(result)), (" 00 ff\nbin\ndata\nempty\n", {"out": "created"}))
        assert not os.path.exists(show(result["id"])["workspace"])
        same(s.call("replay", run=result["citation"])["verdict"], "reproduced")
    with Server(cwd="/") as s:
        s.log = "sandtape: started in /, so each job gets an empty folder; --workspace names one\n"
        same(s.run("ls -A")["stdout"], "")


def bad_arguments():
    def file(path, **more):
        return {"command": "true", "files": [{"path": path, "content": "", **more}]}

    twice = [{"path": "a", "content": ""}, {"path": "a/b", "content": ""}]
    with Server() as s:
        for arguments, words in [
            ({}, "`command` is missing"),
            ({"command": " \n"}, "empty"),
            ({"command": ["ls"]}, "must be a string"),
            ({"command": "true\0; ls"}, "NUL"),
            ({"command": "#" * 102401}, "at most 102400 bytes"),
            ({"comand": "ls"}, "Did you mean `command`?"),
            ({"command": "true", "timeout_seconds": 0}, "at least 1"),
            ({"command": "true", "timeout_seconds": 1.5}, "whole number"),
            ({"command": "true", "labels": {"a": 1}}, "object of strings"),
            ({"command": "true", "labels": {"a=b": "c"}}, "without '='"),
            ({"command": "true", "files": {"a": "b"}}, "list of objects"),
            ({"command": "true", "files": twice * 501}, "at most 1000"),
            ({"command": "true", "files": twice}, "clashes"),
            (file("../up"), "'..'"),
            (file("/etc/motd"), "absolute"),
            (file("a", mode=4755), "files[0]: there is no argument `mode`"),
            (file("a", content_b64="AA=="), "either"),
            (file("a", content=None, content_b64="!"), "not base64"),
        ]:
            contains(s.refusal("run", **arguments), words)
        same(runs(), [])
        same(s.run("#" * 102400, timeout_seconds=60.0, files=None)["exit_code"], 0)


def policy():
    Path("secret").write_text("hidden words")
    Path("../agent.ini").write_text("[limits]\ntimeout = 2m\n[paths]\nhide = secret\n"
                                    "[environment]\nenv = MODE=strictly\n")
    with Server("--policy", "../agent.ini", "--label", "team=audit") as s:
        told = s.ask("server/discover")["result"]["instructions"]
        contains(told, "2m of wall time")
        assert "strictly" not in told
        Path("../agent.ini").write_text("[paths]\nread = /srv\n")
        for name in "policy", "allow", "read", "workspace", "env", "memory", "image", "apply":
            contains(s.refusal("run", command="true", **{name: "x"}), f"no argument `{name}`")
        contains(s.refusal("run", command="true", timeout_seconds=121), "operator's limit of 2m")
        contains(s.refusal("run", command="true", labels={"team": "mine"}), "set by the operator")
        same(s.run("sleep 600", timeout_seconds=1)["status"], "timeout")
        result = s.run("cat secret; echo $MODE")
        same(result["stdout"], "strictly\n")
        contains(show(result["id"])["policy"], "timeout = 2m")


def names():
    recorded = record("--", "true")
    shutil.copy(recorded["tape"], "copy.tape")
    with Server() as s:
        for tool, key, more in [("inspect", "run", {}), ("read_file", "run", {"path": "a"}),
                                ("read_output", "run", {}), ("search_events", "run", {}),
                                ("verify", "citation", {}), ("replay", "run", {})]:
            for name in recorded["tape"], "copy.tape", "last", recorded["id"][:8]:
                contains(s.refusal(tool, **{key: name}, **more), "neither a run's ID")
            same(s.refusal(tool, **{key: "0" * 16}, **more), "there is no run " + "0" * 16)
        for name in recorded["id"], recorded["citation"]:
            same(s.call("inspect", run=name)["argv"], ["true"])


def reading():
    Path("unread").write_text("on the host")
    Path("text").write_text("é€😀" * 3)
    with Server("--no-content", "*.key") as s:
        run = s.run(r"cat text; echo one >f; echo two >f; rm f; printf '\377\0' >raw; : >empty; "
                    r"echo k >a.key; printf '\211PNG\r\n\032\n' >p.png")["id"]
        gone = s.call("read_file", run=run, path="f")
        same((gone["content"], gone["sha256"]), ("two\n", hashlib.sha256(b"two\n").hexdigest()))
        assert gone["remark"]
        first = s.call("search_events", run=run, kind="file.write", path="./f")["events"][0]
        same(s.call("read_file", run=run, path=first["path"], at=first["seq"])["content"], "one\n")
        same([p["content"] for p in pages(s, "read_file", run=run, path="text", max_bytes=7)],
             ["é€", "😀é", "€😀", "é€", "😀"])
        same(s.call("read_file", run=run, path="text", offset=99)["content"], "")
        same(s.call("read_file", run=run, path="empty")["next_offset"], None)
        same(base64.b64decode(s.call("read_file", run=run, path="raw")["content_b64"]), b"\xff\0")
        picture = s.ask("tools/call", name="read_file", arguments={"run": run, "path": "p.png", "image": True})
        same(picture["result"]["content"][1], {"type": "image", "mimeType": "image/png", "data": "iVBORw0KGgo="})
        contains(s.refusal("read_file", run=run, path="raw", image=True), "not a PNG")
        contains(s.refusal("read_file", run=run, path="a.key"), "hash")
        contains(s.refusal("read_file", run=run, path="f", at=10**9), "last event")
        for path in "unread", os.path.abspath("unread"), "../store/key.pem":
            contains(s.refusal("read_file", run=run, path=path), "not on the tape")


def searching():
    with Server() as s:
        run = s.run(r'''/bin/echo 'say "Hello"'; cat missing; touch a.csv b.txt''')["id"]
        everything = [json.loads(line) for line in sandtape("events", run, "--json").splitlines()]
        found, start = [], 0
        while start is not None:
            page = s.call("search_events", run=run, all=True, limit=40, **{"from": start})
            found, start = found + page["events"], page["next_from"]
        same(found, everything)
        brief = s.call("search_events", run=run, limit=1000)
        assert brief["folded"] > 0
        same(len(brief["events"]) + brief["folded"], len(everything))
        said = s.call("search_events", run=run, kind="process.exec", text='SAY "hello"')["events"]
        same([e["argv"][0] for e in said], ["/bin/sh", "/bin/echo"])
        same({e["pid"] for e in s.call("search_events", run=run, pid=said[1]["pid"])["events"]}, {said[1]["pid"]})
        same({e["path"] for e in s.call("search_events", run=run, path="*.csv")["events"]},
             {os.path.abspath("a.csv")})
        failed = s.call("search_events", run=run, failed=True, kind="process")["events"]
        same([e["exit_code"] for e in failed], [1])
        contains(s.refusal("search_events", run=run, kind="flie"), "flie")
        summary = s.call("inspect", run=run, limit=2)
        same((len(summary["processes"]), summary["processes_truncated"]), (2, True))


def masking():
    token = "ghp_" + "aB3dE6gH9" * 4
    with Server() as s:
        run = s.run(f"/bin/echo {token}")["id"]
        same(s.call("search_events", run=run, text=token[:20])["events"], [])
        for offset in 0, 10:
            shown = s.call("read_output", run=run, offset=offset)["content"]
            assert len(shown) == len(token) + 1 - offset and token[-20:] not in shown, shown


def bounds():
    folder = "/".join(["\1" * 250] * 4)
    with Server() as s:
        result = s.run(f"seq 60000; head -c 70000 /dev/zero >&2; mkdir -p {folder}; cd {folder}; "
                       "seq 400 | xargs touch; /bin/true $(seq 20000)")
        same((len(result["stdout"]), result["stdout_truncated"], result["stderr_truncated"]), (65536, True, True))
        assert result["changes_truncated"] and 0 < len(result["changes"]) < 400
        assert len(json.dumps(result, separators=(",", ":"))) <= 2 << 20
        run = result["id"]
        same("".join(p["content"] for p in pages(s, "read_output", run=run, max_bytes=200_000)),
             "".join(f"{n}\n" for n in range(1, 60001)))
        same(s.call("read_output", run=run, stderr=True, offset=69999)["content"], "\0")
        page = s.call("search_events", run=run, kind="file.create", limit=1000)
        assert page["next_from"] and len(json.dumps(page)) < 300_000
        event, = s.call("search_events", run=run, kind="process.exec", path="true")["events"]
        assert event["argv_truncated"] and event["argv"][:2] == ["/bin/true", "1"]


def limits():
    with Server("--jobs", "1") as s:
        run = s.run(r"printf '\211PNG\r\n\032\n' | tee fits >more; truncate -s 3M fits more; echo >>more")["id"]
        picture = s.ask("tools/call", name="read_file", arguments={"run": run, "path": "fits", "image": True})
        same(len(picture["result"]["content"][1]["data"]), 4 << 20)
        contains(s.refusal("read_file", run=run, path="more", image=True), "3 MiB")
        for n in range(16):
            s.run("true", box=f"b{n}")
        contains(s.refusal("run", command="true", box="more"), "16 boxes")
        first, _ = s.begin_job()
        held = [s.begin("run", command="true", stdin="a" * ((8 << 20) - 1000)) for _ in range(8)]
        contains(s.refusal("run", command="true", stdin="a" * 8000), "busy")
        for request in *held, first:
            s.notify("notifications/cancelled", requestId=request)


def verifying():
    with Server() as s:
        result = s.run("echo 42 >answer")
        citation = result["citation"]

        def verdict(name=citation, **more):
            report = s.call("verify", citation=name, **more)
            return report["ok"], report["verdict"]

        same(verdict(), (True, "complete"))
        same(verdict(sha256=hashlib.sha256(b"42\n").hexdigest()), (True, "complete"))
        same(verdict(sha256=hashlib.sha256(b"43\n").hexdigest()), (False, "not_produced"))
        contains(s.refusal("verify", citation=citation, sha256="42"), "64 hex")
        wrong = s.call("verify", citation=citation[:-32] + "0" * 32)
        assert not wrong["ok"]
        contains(wrong["problems"][0], "does not match")
        os.chmod(result["tape"], 0o600)
        tape = sqlite3.connect(result["tape"], isolation_level=None)
        tape.execute("DELETE FROM processes")
        tape.close()
        same(verdict(), (False, "altered"))
        contains(s.refusal("replay", run=citation), "altered")


def replaying():
    recorded = record("--output", "1M", "--", "sh", "-c", "date +%N; od -N8 -tx8 /dev/urandom")
    with Server("--output", "64K", "--timeout", "15s", "--label", "team=audit") as s:
        verdict = s.call("replay", run=recorded["citation"])
        same((verdict["verdict"], verdict["original"]["id"]), ("reproduced", recorded["id"]))
        again = s.call("inspect", run=verdict["replay"]["citation"])
        same((again["stdout"], again["parent"], again["labels"]),
             (recorded["stdout"], recorded["citation"], {"team": "audit"}))
        contains(again["policy"], "output = 64K")
        contains(again["policy"], "timeout = 15s")
        verdict = s.call("replay", run=record("--record", "audit", "--", "true")["id"])
        same((verdict["verdict"], verdict["replay"]), ("inconclusive", None))
    with Server("--isolation", "microvm") as s:
        contains(s.refusal("replay", run=recorded["id"]), "microVM")


def boxes():
    Path("given").write_text("from the host\n")
    with Server("--label", "team=audit") as s:
        first = s.run("bin/job >/dev/null; mkfifo /tmp/in; cat /tmp/in >/tmp/in.copy 2>&1 &",
                      box="b", files=FILES, labels={"step": "1"})
        same((first["exit_code"], first["labels"]["team"], first["labels"]["step"]), (0, "audit", "1"))
        second = s.run("cat >/tmp/in; until [ -s /tmp/in.copy ]; do sleep 0.05; done; cat /tmp/in.copy given",
                       box="b", stdin="heard\n")
        same(second["stdout"], "heard\nfrom the host\n")
        assert s.call("verify", citation=second["citation"])["ok"]
        same(s.run("sleep 600", box="b", timeout_seconds=1)["status"], "timeout")
        request, run = s.begin_job(box="b")
        s.notify("notifications/cancelled", requestId=request)
        same(s.run("ls bin", box="b")["stdout"], "job\n")
        same(s.call("inspect", run=run)["status"], "cancelled")
        same(s.run("ls")["stdout"], "given\n")
        s.refusal("run", command="true", box="../b")
        same(s.call("remove_box", box="b"), {"removed": "b"})
        s.refusal("remove_box", box="b")


def operators_boxes():
    os.mkdir("../more")
    sensor = "--sensor", os.environ["TEST_SENSOR"]
    sandtape("box", "create", "plain", "--label", "team=audit", *sensor)
    sandtape("box", "create", "wide", "--read", "../more", *sensor)
    with Server() as s:
        same(s.run("sleep 600", box="plain", timeout_seconds=1)["status"], "timeout")
        contains(s.refusal("run", command="true", box="wide"), "`read`")
        contains(s.refusal("run", command="true", box="plain", labels={"team": "x"}), "operator")
        contains(s.refusal("remove_box", box="plain"), "operator's")
    with Server("--no-workspace") as s:
        contains(s.refusal("run", command="true", box="plain"), "`workspace`")


globals()[sys.argv[1]]()
