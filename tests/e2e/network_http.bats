#!/usr/bin/env bats
# HTTP through the gateway: real clients, streaming, request rules, and what the tape keeps.
# sensors: both
# shellcheck disable=SC2016 # the dollars are for the job's shell

load network

@test "an exchange is recorded whole, without its chunk framing" {
    head -c 700000 /dev/urandom >data
    online --allow api.test -- curl -sS -H 'Transfer-Encoding: chunked' -H 'Expect: 100-continue' \
        -H 'X-Note: kept' --data-binary @data 'https://api.test/echo?q=1' >reply
    same "$(jq -r .sha256 reply)  data" "$(sha256sum data)"
    same "$(events '[.method, .url, .status, .result]' --kind net.http)" \
        '["POST","https://api.test/echo?q=1",200,"ok"]'
    contains "$(part request_head)" $'POST /echo?q=1 HTTP/1.1\r\n'
    contains "$(part request_head)" $'X-Note: kept\r\n'
    contains "$(part response_head)" $'HTTP/1.1 200 OK\r\n'
    part request_body | cmp - data
    part response_body | cmp - reply
    sandtape verify last
}

@test "sandtape http lists exchanges, and shows one with credentials masked and controls escaped" {
    printf 'title \033]0;x\007\n' >"$LAB/www/odd"
    online --allow web.test -- curl -sS -u user:password123 https://web.test/odd https://web.test/none
    run -0 sandtape http last
    contains "$(echo "$output" | tr -s ' ')" "2 GET 404"
    run -0 sandtape http last 1
    contains "$output" 'title \x1b]0;x'
    contains "$output" "Authorization: "
    lacks "$output" "$(printf user:password123 | base64)"
    same "$(sandtape http last --json | jq -c '[.exchange, .status, .response_body.size > 0]')" \
        $'[1,200,true]\n[2,404,true]'
    run -1 sandtape http last 3
    contains "$output" "no exchange 3"
}

@test "a rule keeps only the hashes of bodies" {
    policy '[network]' 'allow = web.test' '[host web.test]' 'bodies = hash'
    online --policy policy.ini -- curl -sS -o /dev/null https://web.test/hello
    same "$(events 'select(.part == "response_body") | .sha256' --kind net.content)  -" \
        "$(echo hello | sha256sum)"
    contains "$(part response_head)" "200 OK"
    run ! part response_body
}

@test "kept-alive and pipelined requests share one connection" {
    run -0 online_python --allow web.test <<'JOB'
request = b"%s /%s HTTP/1.1\r\nHost: web.test\r\n%s\r\n"
print(statuses(talk("web.test", 443, tls=True, data=request % (b"GET", b"hello", b"") +
                    request % (b"HEAD", b"hello", b"") + request % (b"GET", b"none", b"") +
                    request % (b"GET", b"hello", b"Connection: close\r\n"))))
JOB
    same "$output" "200 200 404 200"
    same "$(events '"\(.connection).\(.exchange)"' --kind net.http | xargs)" "1.1 1.2 1.3 1.4"
}

@test "server-sent events arrive as they are sent" {
    run -0 online_python --allow api.test <<'JOB'
from urllib.request import urlopen
stream = urlopen("https://api.test/events")
print(stream.readline())
urlopen("https://api.test/release")
print(stream.read())
JOB
    same "$output" "b'data: first\n'
b'\ndata: second\n\n'"
}

@test "a WebSocket works, and the tape has its frames unmasked" {
    run -0 online_python --allow api.test <<'JOB'
stream = open_websocket("api.test")
for word in b"one", b"two":
    send_frame(stream, word)
    print(read_frame(stream))
JOB
    same "$output" $'one\ntwo'
    same "$(events .status --kind net.http)" 101
    same "$(part request_body | tr -cd '[:lower:]') $(part response_body | tr -cd '[:lower:]')" "onetwo onetwo"
}

@test "a reader that stalls holds the server back, and 200 connections work meanwhile" {
    run -0 online_python --allow '*.test' <<'JOB'
slow = connect("api.test", 80)
slow.sendall(b"GET /endless HTTP/1.1\r\nHost: api.test\r\n\r\n")
peers = [connect("web.test", 80) for _ in range(200)]
for peer in peers:
    peer.sendall(b"GET /hello HTTP/1.0\r\n\r\n")
print(sum(drain(peer).endswith(b"hello\n") for peer in peers))
JOB
    same "$output" 200
    same "$(events 'select(.host == "api.test") | .bytes_received < 20e6' --kind net.close)" true
}

@test "cut, unframed and malformed replies reach the job as what they are" {
    run -0 online --allow api.test -- sh -c '
        for path in unframed cut garbage; do
            curl -so /dev/null -w "%{http_code} %{size_download} %{exitcode}\n" https://api.test/$path
        done; true'
    same "${lines[0]}, ${lines[1]}, ${lines[2]:0:3}" "200 13 0, 200 9 18, 502"
    same "$(events 'select(.part == "response_body") | .result' --kind net.content | xargs)" "ok ECONNRESET ok"
    same "$(events .result --kind net.http | xargs)" "ok ok EPROTO"
}

@test "request rules allow GET but not PUT, whatever the spelling of the path" {
    policy '[host api.test]' 'allow = GET /public/*' 'deny = GET /public/admin*'
    run -0 online_python --policy policy.ini <<'JOB'
def ask(line, more=b""):
    print(statuses(talk("api.test", 443, tls=True, data=line + b" HTTP/1.1\r\nHost: api.test\r\n"
                        b"Connection: close\r\n" + (more or b"\r\n"))))
ask(b"GET /public/a?next=/../x")
for line in [b"PUT /public/a", b"GET /private", b"GET /public/../private", b"GET /public/%2e%2e/private",
             b"GET /public/..%2fprivate", b"GET /public/%252e%252e/private", b"GET /public//%41dmin",
             b"GET https://api.test/private", b"CONNECT other.test:443"]:
    ask(line)
ask(b"GET /public/a", b"X-HTTP-Method-Override: PUT\r\n\r\n")
ask(b"GET /public/a", b"Content-Length: 2\r\n\r\nhi")
print(talk("api.test", 7002, b"\0raw").decode())
JOB
    same "$(echo "$output" | uniq -c | xargs)" "1 200 11 403 1 <reset>"
    same "$(cut -d' ' -f1,2 "$LAB/origin.log")" "GET /public/a?next=/../x"
    same "$(events 'select(.exchange <= 2) | [.verdict, .rule]' --kind net.http)" \
        '["allowed","[host api.test] allow GET /public/*"]
["denied","[host api.test] default deny"]'
}

@test "no request reaches another host by Host, by smuggling or in disguise" {
    run -0 online_python --allow web.test <<'JOB'
import time
good = b"GET /hello HTTP/1.1\r\nHost: web.test\r\n\r\n"
bad = b"GET /smuggled HTTP/1.1\r\nHost: other.test\r\n\r\n"
post = b"POST /hello HTTP/1.1\r\nHost: web.test\r\n"
for data in [good + bad, b"\r\n" + bad, good.replace(b"/hello", b"http://other.test/"),
             good.replace(b"\r\n\r\n", b"\r\nHost: other.test\r\n\r\n"),
             post + b"Content-Length: 50\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n" + bad,
             post + b"Transfer-Encoding : chunked\r\nContent-Length: 50\r\n\r\n0\r\n\r\n" + bad,
             post + b"Transfer-Encoding: identity, chunked\r\n\r\n0\r\n\r\n" + bad,
             post + b"Content-Length: 0\r\nContent-Length: 45\r\n\r\n" + bad,
             good.replace(b"\r\n\r\n", b"\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n") + bad,
             bad.replace(b"GET", b"ODD"), b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"]:
    print(statuses(talk("web.test", 8443, data, tls=True)), end=",")
with connect("web.test", 8080) as peer:
    peer.sendall(b"\r\n")
    time.sleep(0.1)
    peer.sendall(bad)
    print(statuses(drain(peer)) in ["<reset>", "403"])
JOB
    same "$output" "200 403,403,403,403,400,400,400,400,200 403,400,400,True"
    same "$(grep -c 'other.test\|smuggled' "$LAB/nginx.log")" 0
}

@test "git clone works, with a token that the job never holds" {
    git init -q source
    echo tracked >source/file
    git -C source add file
    git -C source -c user.name=test -c user.email=test@example.test commit -qm first
    git clone -q --bare source "$LAB/git/project.git"
    run -0 online TOKEN=git-token-0123456789 --secret TOKEN@api.test --allow api.test -- \
        sh -c 'git clone -q "https://user:$TOKEN@api.test/git/project.git" copy && cat copy/file'
    same "$output" tracked
    contains "$(cat "$LAB/origin.log")" "Basic $(printf user:git-token-0123456789 | base64)"
}

@test "pip install works" {
    mkdir -p "$LAB/www/simple/tiny" tiny-1.0.dist-info
    echo 'print("tiny works")' >tiny.py
    printf 'Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n' >tiny-1.0.dist-info/METADATA
    printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >tiny-1.0.dist-info/WHEEL
    touch tiny-1.0.dist-info/RECORD
    python3 -m zipfile -c "$LAB/www/simple/tiny/tiny-1.0-py3-none-any.whl" tiny*
    rm -r tiny*
    policy '[host web.test:443]' 'allow = GET /simple/*'
    run -0 online --policy policy.ini --env PIP_CONFIG_FILE=/dev/null -- sh -c '
        python3 -m pip -q --disable-pip-version-check install --no-cache-dir --target site \
            --index-url https://web.test/simple tiny && python3 site/tiny.py'
    same "${lines[-1]}" "tiny works"
    same "$(events .url --kind net.http | tail -1)" https://web.test/simple/tiny/tiny-1.0-py3-none-any.whl
}

@test "npm install works" {
    mkdir -p "$LAB/www/npm/@lab" package
    echo '{"name": "@lab/tiny", "version": "1.0.0"}' >package/package.json
    echo 'console.log("tiny works")' >package/index.js
    tar czf "$LAB/www/npm/tiny.tgz" package
    jq '{name, "dist-tags": {latest: .version},
         versions: {(.version): (. + {dist: {tarball: "https://web.test/npm/tiny.tgz"}})}}' \
        package/package.json >"$LAB/www/npm/@lab/tiny"
    echo '{}' >package.json
    policy '[host web.test:443]' 'allow = GET /npm/*'
    run -0 online --policy policy.ini -- sh -c '
        npm install --loglevel error --no-audit --no-update-notifier --cache /tmp/cache \
            --registry https://web.test/npm/ @lab/tiny && node node_modules/@lab/tiny'
    same "${lines[-1]}" "tiny works"
    same "$(events .url --kind net.http | tail -1)" https://web.test/npm/tiny.tgz
}
