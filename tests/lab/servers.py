"""The lab's servers, but for nginx. Each writes what it was asked to a log in the current folder.

203.0.113.10  web.test other.test *.cdn.test wrong.test    nginx on 80, 443, 8080 and 8443
203.0.113.20  api.test echo.test     Origin on 80, 443 and 8000; 7000 counts bytes; 7001 greets;
              (and 2001:db8::20)     7002 echoes; 7003 never accepts; 7443 echoes under TLS
203.0.113.30  proxy.test             a proxy on 3128, which alone knows proxied.test
127.0.0.1     inner.test             Origin on 8000
none          silent.test            the resolver never answers
"""
import base64
import gzip
import hashlib
import http.server
import json
import os
import socket
import ssl
import struct
import subprocess
import threading
import time
import urllib.parse

WEB, API, PROXY = "203.0.113.10", "203.0.113.20", "203.0.113.30"
NAMES = {"web.test": WEB, "other.test": WEB, "wrong.test": WEB, "api.test": API, "echo.test": API,
         "proxy.test": PROXY, "inner.test": "127.0.0.1"}
TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
TLS.load_cert_chain("server.pem", "server.key")
released = threading.Semaphore(0)


def log(name, line):
    with open(name + ".log", "a") as file:
        file.write(line + "\n")


def spawn(function, *args):
    def quietly():
        try:
            function(*args)
        except OSError:
            pass
    threading.Thread(target=quietly, daemon=True).start()


def frame(first_byte, payload):
    return bytes([first_byte, len(payload)]) + payload


class Origin(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *args):
        pass

    def read_body(self):
        if "Transfer-Encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        parts = []
        while size := int(self.rfile.readline() or b"0", 16):
            parts.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(parts)

    def serve(self):
        log("origin", f"{self.command} {self.path} {json.dumps(self.headers.items())}")
        self.body = self.read_body()
        self.credential = self.headers.get("Authorization", "").encode()
        getattr(self, "at_" + self.path.split("/")[1].split("?")[0], self.at_echo)()

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = serve

    def start(self, status=200, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def reply(self, body, **headers):
        self.start(Content_Length=len(body), **headers)
        if self.command != "HEAD":
            self.wfile.write(body)

    def chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def at_echo(self):
        self.reply(json.dumps({"method": self.command, "path": self.path, "size": len(self.body),
                               "sha256": hashlib.sha256(self.body).hexdigest(),
                               "headers": dict(self.headers)}).encode())

    def at_events(self):
        self.start(Content_Type="text/event-stream", Transfer_Encoding="chunked")
        self.chunk(b"data: first\n\n")
        self.chunk(b"data: second\n\n" if released.acquire(timeout=30) else b"data: late\n\n")
        self.chunk(b"")

    def at_release(self):
        released.release()
        self.reply(b"")

    def at_endless(self):
        self.start(Transfer_Encoding="chunked")
        while True:
            self.chunk(bytes(1 << 16))

    def at_unframed(self):
        self.start(Connection="close")
        self.wfile.write(b"until the end")

    def at_cut(self):
        self.start(Content_Length=100)
        self.wfile.write(b"only this")
        self.close_connection = True

    def at_garbage(self):
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nxx")

    def at_leak_bytes(self):
        self.start(Transfer_Encoding="chunked", X_Seen=self.credential.decode())
        for byte in self.credential:
            self.chunk(bytes([byte]))
            time.sleep(0.001)
        self.wfile.write(b"0\r\nX-Trailer: %s\r\n\r\n" % self.credential)

    def at_leak_gzip(self):
        self.reply(gzip.compress(self.credential), Content_Encoding="gzip")

    def at_leak_brotli(self):
        self.reply(self.credential[::-1], Content_Encoding="br")

    def at_socket(self):
        key = self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        accept = base64.b64encode(hashlib.sha1(key.encode()).digest()).decode()
        self.start(101, Upgrade="websocket", Connection="Upgrade", Sec_WebSocket_Accept=accept)
        if self.credential:
            self.wfile.write(frame(0x01, self.credential[:15]) + frame(0x89, b"ping") +
                             frame(0x80, self.credential[15:]))
        while head := self.rfile.read(6):
            payload = self.rfile.read(head[1] & 0x7f)
            self.wfile.write(frame(head[0], bytes(b ^ head[2 + i % 4] for i, b in enumerate(payload))))
        self.close_connection = True

    def at_git(self):
        if not self.credential:
            return self.start(401, WWW_Authenticate='Basic realm="git"', Content_Length=0)
        url = urllib.parse.urlsplit(self.path)
        variables = {"PATH": os.environ["PATH"], "GIT_PROJECT_ROOT": os.getcwd(),
                     "GIT_HTTP_EXPORT_ALL": "1", "PATH_INFO": url.path, "QUERY_STRING": url.query,
                     "REQUEST_METHOD": self.command,
                     "CONTENT_TYPE": self.headers.get("Content-Type", "")}
        output = subprocess.run(["git", "http-backend"], input=self.body, env=variables,
                                stdout=subprocess.PIPE).stdout
        head, body = output.split(b"\r\n\r\n", 1)
        self.reply(body, **dict(line.split(": ", 1) for line in head.decode().split("\r\n")))


def origin(peer):
    Origin(peer, ("", 0), None)


def count(peer):
    data = peer.makefile("rb").read()
    log("count", str(len(data)))
    peer.sendall(b"%d\n" % len(data))


def greet(peer):
    peer.sendall(b"220 ready\n")
    echo(peer)


def echo(peer):
    copy(peer, peer)


def copy(source, target):
    while data := source.recv(65536):
        target.sendall(data)
    target.shutdown(socket.SHUT_WR)


def proxy(peer):
    head = b""
    while not head.endswith(b"\r\n\r\n") and (byte := peer.recv(1)):
        head += byte
    if not head:
        return
    method, target, _ = head.decode().split(" ", 2)
    log("proxy", f"{method} {target}")
    if b"Proxy-Authorization: Basic " + base64.b64encode(b"user:p@ss") not in head:
        return peer.sendall(b"HTTP/1.1 407 Proxy Authentication Required\r\n\r\n")
    url = urllib.parse.urlsplit(target if "/" in target else "//" + target)
    with socket.create_connection((WEB, url.port or 80)) as server:
        if method == "CONNECT":
            peer.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
        else:
            server.sendall(head)
        spawn(copy, peer, server)
        copy(server, peer)


def listen(address, port, handler, secure=False):
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    listener = socket.create_server((address, port), family=family, backlog=512)

    def handle(peer):
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with TLS.wrap_socket(peer, server_side=True) if secure else peer as peer:
            handler(peer)

    def accept():
        while True:
            spawn(handle, listener.accept()[0])
    spawn(accept)


def resolve(server):
    while True:
        query, sender = server.recvfrom(512)
        labels, at = [], 12
        while query[at]:
            labels.append(query[at + 1:at + 1 + query[at]].decode())
            at += 1 + query[at]
        name = ".".join(labels)
        log("dns", name)
        if name == "silent.test":
            continue
        address = WEB if name.endswith(".cdn.test") else NAMES.get(name)
        found = bool(address) and query[at + 1:at + 3] == b"\0\1"
        reply = query[:2] + struct.pack("!5H", 0x8180 if address else 0x8183, 1, found, 0, 0)
        reply += query[12:at + 5]
        if found:
            reply += struct.pack("!3HIH", 0xc00c, 1, 1, 60, 4) + socket.inet_aton(address)
        server.sendto(reply, sender)


def wait_for_nginx():
    while True:
        with socket.socket() as probe:
            if probe.connect_ex((WEB, 8443)) == 0:
                return
        time.sleep(0.01)


for where in API, "2001:db8::20":
    listen(where, 80, origin)
    listen(where, 443, origin, secure=True)
    listen(where, 8000, origin)
listen("127.0.0.1", 8000, origin)
listen(API, 7000, count)
listen(API, 7001, greet)
listen(API, 7002, echo)
listen(API, 7443, echo, secure=True)
listen(PROXY, 3128, proxy)
deaf = socket.create_server((API, 7003), backlog=0)
fills_its_queue = socket.create_connection((API, 7003))
resolver = socket.socket(type=socket.SOCK_DGRAM)
resolver.bind(("203.0.113.53", 53))
wait_for_nginx()
open("ready", "w").close()
resolve(resolver)
