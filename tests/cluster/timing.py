"""usage: timing.py BROKER_URL BROKER_CA TOKEN API_URL API_CA API_TOKEN IMAGE ROUNDS

Times one small command as a plain Kubernetes Job and through the broker, turn about.
"""

import json
import ssl
import statistics
import sys
import time
import urllib.request

COMMAND = "date +%s.%N"
JOBS = "/apis/batch/v1/namespaces/default/jobs"


class Server:
    def __init__(self, url, ca, token):
        self.url, self.token = url, token
        self.tls = ssl.create_default_context(cafile=ca)

    def open(self, path, body=None, method=None):
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        data = json.dumps(body).encode() if body else None
        request = urllib.request.Request(self.url + path, data, headers, method=method)
        return urllib.request.urlopen(request, context=self.tls, timeout=300)

    def watch(self, path, done):
        # From any version: waiting for the latest can time out on Debian 12's etcd.
        with self.open(path + "&watch=1&resourceVersion=0") as changes:
            return next(o for o in (json.loads(line)["object"] for line in changes) if done(o))


def plain_job(api, image, name):
    """Seconds until the command has run, until its pod has succeeded, and until the Job has."""
    pods = "/api/v1/namespaces/default/pods"
    container = {"name": "plain", "image": image, "command": ["bash", "-c", COMMAND]}
    pod = {"restartPolicy": "Never", "automountServiceAccountToken": False, "containers": [container]}
    start = time.time()
    api.open(JOBS, {"metadata": {"name": name}, "spec": {"template": {"spec": pod}}}).close()
    ended = api.watch(f"{pods}?labelSelector=job-name%3D{name}",
                      lambda pod: pod["status"]["phase"] == "Succeeded")
    succeeded = time.time()
    api.watch(f"{JOBS}?fieldSelector=metadata.name%3D{name}",
              lambda job: "completionTime" in job["status"])
    complete = time.time()
    ran = float(api.open(f"{pods}/{ended['metadata']['name']}/log").read())
    return ran - start, succeeded - start, complete - start


def broker_job(broker, api):
    """Seconds until the command has run, and until the caller has the sealed result."""
    start = time.time()
    job = json.load(broker.open("/jobs?wait=280", {"runtime": "bash", "code": COMMAND}))
    answered = time.time()
    assert job["status"] == "exited" and job["citation"], job
    # Its pod is removed before the next is timed.
    while json.load(api.open("/api/v1/namespaces/sandtape-jobs/pods"))["items"]:
        assert time.time() < answered + 300, "the worker's pod stays"
        time.sleep(0.2)
    return float(job["stdout"]) - start, answered - start


def main():
    broker, api = Server(*sys.argv[1:4]), Server(*sys.argv[4:7])
    image, rounds = sys.argv[7], int(sys.argv[8])
    rows = [plain_job(api, image, f"plain-{i}") + broker_job(broker, api) for i in range(rounds)]
    ran, succeeded, complete, recorded, answered = map(statistics.median, zip(*rows))
    added = answered - ran
    print(f"Medians of {rounds} interleaved rounds, in seconds from the request:")
    print(f"  plain Job:  command ran {ran:.2f}, pod succeeded {succeeded:.2f}, Job complete {complete:.2f}")
    print(f"  broker:     command ran {recorded:.2f}, sealed result received {answered:.2f}")
    print(f"The broker adds {added:.2f} s to the moment when the plain command has run",
          f"(target: under 1 s, {'met' if added < 1 else 'missed'}),")
    print(f"and {answered - succeeded:+.2f} s to the moment when Kubernetes reports that.")


main()
