#!/usr/bin/env bats
# A replay's requests are answered from the tape. The servers stay up, to show that none is asked.
# sensors: both

load replay
load network

# served [FLAGS] <PROGRAM
served() {
    RUN=$(online_python --json "$@" | jq -r .id)
    truncate -s 0 "$LAB"/{dns,nginx,origin,count}.log
}

in_the_lab() {
    printf '#!/bin/bash\n. %q\nin_lab %q "$@"\n' "$ROOT/tests/lab/lab.bash" "$SANDTAPE" >../in-lab
    chmod +x ../in-lab
    SANDTAPE=$BATS_TEST_TMPDIR/in-lab "$@"
    same "$(cat "$LAB"/{dns,nginx,origin,count}.log)" ''
}

@test "replies of every framing, refusals and failures come from the tape" {
    head -c 3M /dev/urandom >"$LAB/www/large"
    served --allow web.test --allow api.test --allow wrong.test <<'END'
import hashlib, os
get = b"%s %s HTTP/1.1\r\nHost: %s\r\n%s\r\n"
close = b"Connection: close\r\n"
print(talk("web.test", 443, get % (b"HEAD", b"/hello", b"web.test", b"") +
           get % (b"GET", b"/hello", b"web.test", close), tls=True))
print(hashlib.md5(talk("web.test", 80, get % (b"GET", b"/large", b"web.test", close))).digest())
print(talk("web.test", 80, get % (b"GET", b"/hello", b"web.test", b"Accept-Encoding: gzip\r\n" + close))[-40:])
for path in b"/unframed", b"/cut", b"/garbage":
    print(talk("api.test", 80, get % (b"GET", path, b"api.test", close)))
for body in os.urandom(4).hex().encode(), b"12345678":
    print(talk("api.test", 80, get % (b"POST", b"/echo", b"api.test", b"Content-Length: 8\r\n" + close) + body))
try:
    connect("api.test", 81).recv(1)
except ConnectionResetError:
    print("reset")
print(attempt("denied.test", 80), talk("web.test", 80, get % (b"GET", b"/", b"evil.test", b"")))
try:
    connect("wrong.test", 443, tls=True)
except ssl.SSLError as error:
    print(error.reason)
stream = open_websocket("api.test")
send_frame(stream, b"hello")
print(read_frame(stream))
END
    contains "$(sandtape output "$RUN")" BAD_CERTIFICATE
    is_replayable true
    in_the_lab replays reproduced
    same "$(result .checks.requests.checked)" 11
}

@test "a request that the tape lacks is refused, and reported" {
    served --allow web.test <<<'talk("web.test", 80, b"GET /hello HTTP/1.0\r\n\r\n")'
    sed 's/talk.*/print(&)/; s/hello/other/' job.py >../other.py
    in_the_lab replays diverged --with job.py=../other.py
    contains "$(sandtape output last)" 'the tape has no reply'
    same "$(result '.differences[] | select(.aspect == "requests") | [.original.text, .replay.text]')" \
        '["GET http://web.test/hello","GET http://web.test/other"]'
}

@test "a secret that the job never held does not stand in the way" {
    served TOKEN=kP9vQ2mX7zL4wN8rT5yB --allow api.test --secret TOKEN@api.test <<'END'
import os
print(talk("api.test", 443, b"GET /echo HTTP/1.0\r\nHost: api.test\r\nAuthorization: Bearer %s\r\n\r\n"
           % os.environb[b"TOKEN"], tls=True))
END
    in_the_lab replays reproduced
}

@test "traffic that was only relayed makes it inconclusive" {
    served --allow api.test <<<'print(connect("api.test", 7001).recv(5))'
    is_replayable false
    replays inconclusive
    contains "$(result .reasons)" relayed
}
