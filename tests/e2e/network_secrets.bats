#!/usr/bin/env bats
# Secrets that the gateway holds for the job.
# sensors: both
# shellcheck disable=SC2016 # the dollars are for the job's shell

load network

VALUE=real-value-7f3a9c1e5b2d8046

with_secret() {
    online TOKEN=$VALUE --secret TOKEN@api.test --allow '*.test' "$@"
}

# Every stored part of every exchange, and every event.
all_recorded() {
    local exchange name
    events '"\(.exchange) \(.part)"' --kind net.content | while read -r exchange name; do
        part "$name" "$exchange"
    done | tr -d '\0'
    events .
}

@test "the value goes into headers and Basic authentication, and each use is an event" {
    run -0 with_secret -- sh -c 'echo $TOKEN
        curl -sS -H "X-Key: a $TOKEN b" https://api.test/echo; echo
        curl -sS -u "me:$TOKEN" https://api.test/echo'
    local basic placeholder=${lines[0]}
    basic=$(printf %s "me:$VALUE" | base64)
    contains "$(cat "$LAB/origin.log")" "a $VALUE b"
    contains "$(cat "$LAB/origin.log")" "Basic $basic"
    same "$(echo "${lines[1]}" | jq -r '.headers["X-Key"]')" "a $placeholder b"
    lacks "$output$(all_recorded)" "$VALUE"
    lacks "$output$(all_recorded)" "${basic:8:20}"
    same "$(events '[.name, .host, .exchange]' --kind secret.use)" \
        $'["TOKEN","api.test",1]\n["TOKEN","api.test",2]'
}

@test "the value goes to no other host, over no plain HTTP, and into no URL or body" {
    with_secret --allow 203.0.113.20 -- sh -c '
        curl -sS -H "X-Key: $TOKEN" https://echo.test/echo http://api.test/echo
        curl -sS -H "X-Key: $TOKEN" -H "Host: echo.test" https://api.test/echo
        curl -sS -H "X-Key: $TOKEN" -H "Host: api.test" https://echo.test/echo
        curl -sS -d "$TOKEN" "https://api.test/echo?$TOKEN"' >output
    same "$(wc -l <"$LAB/origin.log")" 3
    lacks "$(cat "$LAB/origin.log")" "$VALUE"
    lacks "$(cat output)" "$(printf %s $VALUE | sha256sum | cut -c-64)"
    same "$(events .name --kind secret.use)" ""
}

@test "a secret for a host whose TLS is passed through stops the run" {
    policy '[host *.test]' 'tls = passthrough'
    run -125 with_secret --policy policy.ini -- true
    contains "$output" "secret TOKEN cannot be put into requests to api.test"
}

@test "replies are scrubbed in headers, trailers, one-byte chunks and gzip" {
    run -0 with_secret -- sh -c 'echo $TOKEN; for path in leak_bytes leak_gzip leak_brotli; do
        curl -si --compressed -r 0-20 -H "Authorization: $TOKEN" https://api.test/$path; echo; done'
    same "$(echo "$output" | grep -o "${lines[0]}" | wc -l)" 5
    contains "$output" "502 Bad Gateway"
    lacks "$output$(all_recorded)" "$VALUE"
    same "$(grep -c '"Accept-Encoding", "identity"' "$LAB/origin.log")" 3
    lacks "$(cat "$LAB/origin.log")" Range
}

@test "replies are scrubbed across WebSocket fragments" {
    run -0 online_python TOKEN=$VALUE --secret TOKEN@api.test --allow api.test <<'JOB'
import os
stream = open_websocket("api.test", b"Authorization: %s\r\n" % os.environb[b"TOKEN"])
first, ping, last = (read_frame(stream) for _ in range(3))
print(first + last == os.environ["TOKEN"], ping)
JOB
    same "$output" "True ping"
    contains "$(cat "$LAB/origin.log")" "$VALUE"
}

@test "a secret that the job holds reaches the server, but not the tape" {
    run -0 online_python TOKEN=$VALUE --secret TOKEN --allow api.test <<'JOB'
import gzip, os
from urllib.request import Request, urlopen
token = os.environb[b"TOKEN"]
urlopen(Request("https://api.test/echo?" + token.decode(), iter([token[:9], token[9:]]))).read()
stream = open_websocket("api.test")
send_frame(stream, token[:9], 0x01)
send_frame(stream, token[9:], 0x80)
print(read_frame(stream) + read_frame(stream) == token.decode())
urlopen(Request("https://api.test/leak_gzip", gzip.compress(token),
                {"Content-Encoding": "gzip", "Authorization": token})).read()
JOB
    same "$output" True
    contains "$(cat "$LAB/origin.log")" "/echo?$VALUE"
    lacks "$(all_recorded 2>&1)" "${VALUE:9}"
    run ! part request_body 3
    run ! part response_body 3
}
