"""usage: witness.py strace FILE... | witness.py tape <EVENTS

Prints the execs, mutations and connections in strace logs (-ff -y -xx), or in a tape's events,
as sorted lines that can be compared. Random names of temporary files are made alike.
"""
import json, os, re, sys

TEMPORARY = re.compile(r"(/cc|/sed|tmp_obj_)\w{6}")
LINE = re.compile(r"(\w+)\((.*)\) += (-?\d+)(?:<([^>]*)>)?(?: (E\w+))?")
TEXT = re.compile(r'"((?:\\x..)*)"|<((?:\\x..)*)>')
KINDS = {"unlink": "delete", "rmdir": "delete", "mkdir": "mkdir", "rename": "rename",
         "link": "link", "symlink": "symlink", "chmod": "attr", "chown": "attr",
         "utimens": "attr", "truncate": "attr", "setxattr": "attr", "removexattr": "attr"}


def unhex(text):
    return bytes.fromhex(text.replace("\\x", "")).decode(errors="replace")


def objects(arguments, cwd):
    """Each name joined to the descriptor before it; a descriptor with no name stands alone."""
    found, base = [], None
    for match in TEXT.finditer(arguments):
        if match[2] is not None:
            base = unhex(match[2])
        else:
            found.append(os.path.normpath(os.path.join(base or cwd, unhex(match[1]))))
            base = None
    return found + [base] if base else found


def from_strace(files):
    logs = {int(name.rsplit(".", 1)[1]): open(name).read().splitlines() for name in files}
    children = {int(m[3]) for log in logs.values() for m in map(LINE.match, log)
                if m and m[1] in ("clone", "clone3", "vfork", "fork")}
    todo = [(pid, os.getcwd()) for pid in logs if pid not in children]
    for pid, cwd in todo:
        for match in filter(None, map(LINE.match, logs.get(pid, []))):
            call, arguments, value, opened, error = match.groups()
            result, paths = error or "ok", objects(arguments, cwd)
            name = re.sub(r"^[fl](?=ch|tr|set|rem)|at2?$", "", call)
            if call in ("clone", "clone3", "vfork", "fork"):
                todo.append((int(value), cwd))
            elif name == "chdir" and not error:
                cwd = paths[0]
            elif call == "execve":
                argv = [unhex(m[1]) for m in TEXT.finditer(arguments)][1:]
                yield ["exec", result] + ([os.path.basename(paths[0])] if error else argv)
            elif name == "open" and re.search("O_CREAT|O_TRUNC", arguments):
                yield ["write", result, unhex(opened) if opened else paths[0]]
            elif name == "symlink":
                yield ["symlink", result, paths[-1]]
            elif call in ("fsetxattr", "fremovexattr"):
                yield ["attr", result, unhex(TEXT.search(arguments)[2])]
            elif name in KINDS:
                yield [KINDS[name], result] + paths[:2 if name in ("rename", "link") else 1]
            elif call == "connect" and "AF_INET" in arguments:
                port = re.search(r"htons\((\d+)", arguments)[1]
                address = unhex(re.search(r'inet_\w+\([^"]*"([^"]*)', arguments)[1])
                yield ["connect", "ok" if error == "EINPROGRESS" else result, address, port]


def from_tape(lines):
    for e in map(json.loads, lines):
        kind, result = e["kind"].split(".")[-1], e["result"]
        if e["kind"] == "process.exec":
            yield ["exec", result] + (e["argv"] if result == "ok" else [os.path.basename(e["path"])])
        elif e["kind"] == "dir.create":
            yield ["mkdir", result, e["path"]]
        elif kind in ("create", "write") and "path" in e:
            yield ["write", result, e["path"]]
        elif kind in ("rename", "link"):
            yield [kind, result, e["path"], e["to"]]
        elif kind in ("delete", "symlink", "attr"):
            yield [kind, result, e["path"]]
        elif kind == "connect" and e["protocol"] != "unix":
            yield ["connect", result, e["address"], str(e["port"])]


facts = from_strace(sys.argv[2:]) if sys.argv[1] == "strace" else from_tape(sys.stdin)
lines = [TEMPORARY.sub(r"\1XXXXXX", json.dumps(fact)) for fact in facts]
# strace sees opens where the tape has versions, so written files are compared as a set.
writes = {line for line in lines if line.startswith('["write"') and '"/dev/' not in line}
print("\n".join(sorted([line for line in lines if not line.startswith('["write"')] + list(writes))))
