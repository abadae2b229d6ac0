"""For jobs that talk to the lab below the level of an HTTP client."""
import errno
import functools
import socket
import ssl

tls_context = functools.cache(ssl.create_default_context)


def connect(host, port, tls=False, name=None):
    peer = socket.create_connection((host, port), timeout=30)
    if not tls:
        return peer
    return tls_context().wrap_socket(peer, server_hostname=name or host)


def attempt(host, port):
    """Gives 'ok', or the name of the error."""
    try:
        connect(host, port).close()
        return "ok"
    except socket.gaierror:
        return "unknown"
    except OSError as error:
        return errno.errorcode[error.errno]


def drain(peer):
    data = b""
    try:
        while more := peer.recv(65536):
            data += more
    except ConnectionResetError:
        data += b"<reset>"
    return data


def talk(host, port, data, **how):
    with connect(host, port, **how) as peer:
        peer.sendall(data)
        return drain(peer)


def statuses(reply):
    return " ".join(part[:3].decode() for part in reply.split(b"HTTP/1.1 ")[1:]) or reply.decode()


def open_websocket(host, headers=b""):
    peer = connect(host, 443, tls=True)
    peer.sendall(b"GET /socket HTTP/1.1\r\nHost: %s\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
                 b"Sec-WebSocket-Key: c2FuZHRhcGUgdGVzdCBrZQ==\r\n%s\r\n" % (host.encode(), headers))
    stream = peer.makefile("rwb")
    assert b" 101 " in stream.readline()
    while stream.readline().strip():
        pass
    return stream


def send_frame(stream, payload, first_byte=0x81):
    mask = b"\x01\x02\x03\x04"
    stream.write(bytes([first_byte, 0x80 | len(payload)]) + mask +
                 bytes(byte ^ mask[i % 4] for i, byte in enumerate(payload)))
    stream.flush()


def read_frame(stream):
    return stream.read(stream.read(2)[1]).decode()
