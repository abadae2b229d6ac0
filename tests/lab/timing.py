"""usage: timing.py kept-alive|at-once. Prints the milliseconds that HTTPS to the lab takes."""
import statistics
import sys
import time

from client import connect, tls_context

REQUEST = b"GET /hello HTTP/1.1\r\nHost: web.test\r\n\r\n"


def await_reply(peer):
    reply = b""
    while not reply.endswith(b"hello\n"):
        reply += peer.recv(4096) or sys.exit("the connection closed")


def kept_alive():
    peer, times = connect("web.test", 443, tls=True), []
    for _ in range(2000):
        start = time.perf_counter()
        peer.sendall(REQUEST)
        await_reply(peer)
        times.append(time.perf_counter() - start)
    return statistics.mean(times)


def at_once():
    start = time.perf_counter()
    peers = [connect("web.test", 443, tls=True) for _ in range(200)]
    for peer in peers:
        peer.sendall(REQUEST)
    for peer in peers:
        await_reply(peer)
    return time.perf_counter() - start


tls_context()
print({"kept-alive": kept_alive, "at-once": at_once}[sys.argv[1]]() * 1000)
