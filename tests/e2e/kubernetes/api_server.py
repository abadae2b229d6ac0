"""A small Kubernetes API server on loopback, whose pods are real workers.

    api_server.py SANDTAPE

In the current folder it reads api.crt, api.key and, for each request, the token in api.token. It
writes `ports` (its own, and one kept free for the broker's workers), `requests` (JSON Lines), and
RUN.json and RUN.log for each Job. A test steers it by POST /control/METHOD with the arguments of a
method of Cluster.
"""

import copy
import http.server
import json
import os
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import tempfile
import threading
import time
import urllib.parse
import uuid

PATHS = {
    "/apis/batch/v1/namespaces/jobs/jobs": "jobs",
    "/api/v1/namespaces/jobs/pods": "pods",
    "/api/v1/namespaces/jobs/events": "events",
}


def ended(code, reason="Error", message=""):
    state = {"terminated": {"exitCode": code, "reason": reason, "message": message}}
    return {"phase": "Failed" if code else "Succeeded", "containerStatuses": [{"state": state}]}


class Cluster:
    def __init__(self, program):
        self.program = os.open(program, os.O_RDONLY)
        self.changed = threading.Condition()
        self.objects = {"jobs": {}, "pods": {}, "events": {}}  # by run
        self.history = []
        self.oldest = 0  # the first version that a watch may start from
        self.workers = {}
        self.threads = []
        self.pods = "run"
        self.refusals = []
        self.scratch = ""
        self.frozen = False

    def publish(self, kind, run, change="MODIFIED"):
        item = self.objects[kind].pop(run) if change == "DELETED" else self.objects[kind][run]
        item["metadata"]["resourceVersion"] = str(len(self.history) + 1)
        self.history.append((kind, change, copy.deepcopy(item)))
        self.changed.notify_all()

    def create(self, job):
        run = job["metadata"]["name"].removeprefix("sandtape-")
        if run in self.objects["jobs"]:
            return 409, {"message": "already exists"}
        with open("job.new", "w") as file:
            json.dump(job, file)
        os.rename("job.new", f"{run}.json")
        job["metadata"]["uid"] = str(uuid.uuid4())
        self.objects["jobs"][run] = job
        self.publish("jobs", run, "ADDED")
        if isinstance(self.pods, dict) and "event" in self.pods:
            self.objects["events"][run] = {
                "selector": f"reason=FailedCreate,involvedObject.name=sandtape-{run}",
                "message": self.pods["event"],
            }
            return 201, job
        pod = copy.deepcopy(job["spec"]["template"])
        pod["metadata"].update(name=f"sandtape-{run}-x", ownerReferences=[job["metadata"]])
        pod["spec"]["nodeName"] = "node-1"
        pod["status"] = self.pods if isinstance(self.pods, dict) else {"phase": "Pending"}
        self.objects["pods"][run] = pod
        self.publish("pods", run, "ADDED")
        if self.pods == "run":
            self.start(run)
        return 201, job

    def supervise(self, run, pod, worker, scratch):
        code = worker.wait()
        subprocess.run(["chmod", "-R", "u+rwx", scratch], check=False)
        shutil.rmtree(scratch)
        with self.changed, open(f"{run}.log") as log:
            if self.objects["pods"].get(run) is pod and pod["status"]["phase"] == "Running":
                self.status(run, ended(code if code >= 0 else 128 - code, message=log.read()))

    # What follows is for tests to call.

    def set(self, **settings):
        """pods: "run", "hold", a pod's status, or {"event": why there is none}.
        refusals: for each coming POST, [status, message, headers]; 0 makes the Job and hangs up.
            A number for the message is the size of the whole reply.
        scratch: what to append to the path of a worker's scratch space.
        frozen: watches tell nothing."""
        vars(self).update(settings)

    def start(self, run):
        pod = self.objects["pods"][run]
        container = pod["spec"]["containers"][0]
        scratch = tempfile.mkdtemp(prefix="sandtape-pod-", dir="/var/tmp")
        env = {name: value for name, value in os.environ.items() if name.endswith("SAN_OPTIONS")}
        env |= {item["name"]: item["value"] for item in container["env"]}
        user = {}
        if os.geteuid() == 0:
            context = container["securityContext"]
            user = dict(user=context["runAsUser"], group=context["runAsGroup"], extra_groups=[])
            os.chown(scratch, user["user"], user["group"])
        with open(f"{run}.log", "w") as log:
            worker = self.workers[run] = subprocess.Popen(
                container["command"],
                executable=f"/proc/self/fd/{self.program}",
                pass_fds=[self.program],
                env=env | {"SANDTAPE_SCRATCH": scratch + self.scratch},
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                **user,
            )
        self.status(run, {"phase": "Running"})
        self.threads.append(threading.Thread(target=self.supervise, args=(run, pod, worker, scratch)))
        self.threads[-1].start()

    def status(self, run, status, kind="pods"):
        self.objects[kind][run]["status"] = status
        self.publish(kind, run)

    def signal(self, run, name):
        if run in self.workers:
            self.workers[run].send_signal(signal.Signals[name])

    def kill(self, run, status):
        self.signal(run, "SIGKILL")
        self.status(run, status)

    def delete(self, run):
        for kind in ("jobs", "pods"):
            if run in self.objects[kind]:
                self.publish(kind, run, "DELETED")
        self.signal(run, "SIGTERM")
        self.signal(run, "SIGCONT")

    def expire(self):
        """Forgets the history, so that each watch ends with 410."""
        self.history.append((None, None, None))
        self.oldest = len(self.history)
        self.frozen = False
        self.changed.notify_all()

    def plant(self, run, labels):
        self.objects["jobs"][run] = {
            "metadata": {"name": f"sandtape-{run}", "uid": run, "labels": labels}
        }
        self.publish("jobs", run, "ADDED")

    def runs(self):
        return sorted(self.objects["jobs"])


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def reply(self, status, body, headers=None):
        text = json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(text), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text)

    def selected(self, item):
        if "fieldSelector" in self.query:
            return self.query["fieldSelector"] == item["selector"]
        name, value = self.query["labelSelector"].split("=")
        return item["metadata"]["labels"].get(name) == value

    def send_line(self, change, item):
        line = json.dumps({"type": change, "object": item}).encode() + b"\n"
        for piece in (line[:20], line[20:]):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))

    def watch(self, kind):
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        seen = int(self.query["resourceVersion"])
        while seen >= cluster.oldest:
            for of, change, item in [] if cluster.frozen else cluster.history[seen:]:
                seen += 1
                if of == kind and self.selected(item):
                    self.send_line(change, item)
            cluster.changed.wait()
        self.send_line("ERROR", {"kind": "Status", "metadata": {}, "code": 410})
        self.wfile.write(b"0\r\n\r\n")

    def create(self, body):
        if not cluster.refusals:
            return self.reply(*cluster.create(body))
        status, message, headers = cluster.refusals.pop(0)
        if isinstance(message, int):
            message = "m" * (message - len(json.dumps({"message": ""})))
        if status:
            return self.reply(status, {"message": message}, headers)
        cluster.create(body)

    def delete(self, run, options):
        job = cluster.objects["jobs"].get(run)
        if not job:
            return self.reply(404, {})
        if options["preconditions"].get("uid", job["metadata"]["uid"]) != job["metadata"]["uid"]:
            return self.reply(409, {})
        if options["propagationPolicy"] != "Background":
            return self.reply(422, {"message": "its pod would be left behind"})
        cluster.delete(run)
        self.reply(200, {})

    def route(self, path, body):
        folder, _, name = path.rpartition("/")
        if folder == "/control":
            return self.reply(200, getattr(cluster, name)(**body))
        with open("requests", "a") as log:
            entry = {"time": time.monotonic(), "method": self.command, "path": self.path}
            print(json.dumps(entry), file=log)
        with open("api.token") as token:
            if self.headers["Authorization"] != f"Bearer {token.read().strip()}":
                return self.reply(401, {"message": "Unauthorized"})
        if self.command == "DELETE" and PATHS.get(folder) == "jobs":
            return self.delete(name.removeprefix("sandtape-"), body)
        if self.command == "POST" and PATHS.get(path) == "jobs":
            return self.create(body)
        if self.command != "GET" or path not in PATHS:
            return self.reply(403, {"message": "the broker's role does not allow this"})
        if "watch" in self.query:
            return self.watch(PATHS[path])
        items = [item for item in cluster.objects[PATHS[path]].values() if self.selected(item)]
        self.reply(200, {"metadata": {"resourceVersion": str(len(cluster.history))}, "items": items})

    def serve(self):
        path, _, query = self.path.partition("?")
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        self.query = dict(urllib.parse.parse_qsl(query))
        self.close_connection = True
        with cluster.changed:
            self.route(path, body)

    do_GET = do_POST = do_DELETE = serve


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 64

    def handle_error(self, request, address):
        if not isinstance(sys.exc_info()[1], (OSError, json.JSONDecodeError)):
            super().handle_error(request, address)


def stop(*_):
    with cluster.changed:
        for worker in cluster.workers.values():
            worker.kill()
    for thread in cluster.threads:
        thread.join()
    os._exit(0)


cluster = Cluster(sys.argv[1])
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("api.crt", "api.key")
server = Server(("127.0.0.1", 0), Handler)
server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
# Bound but not listening, it keeps the port for the broker, also across a restart.
reserved = socket.socket()
reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
reserved.bind(("127.0.0.1", 0))
signal.signal(signal.SIGTERM, stop)
with open("ports", "w") as ports:
    print(server.server_port, reserved.getsockname()[1], file=ports)
server.serve_forever()
