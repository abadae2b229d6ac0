#!/usr/bin/env bats
# Policies, suggestions and secrets of jobs that use the network.
# sensors: both
# shellcheck disable=SC2016 # the jobs expand their own variables

load network

@test "a job works under its suggested network rules, and can do nothing more" {
    export KEY=a-long-enough-value
    cat >job.sh <<'SH'
set -e
curl -fsS https://web.test/hello
curl -fsS -d x -H "Authorization: Bearer $KEY" 'https://api.test/echo/a?b=c' >/dev/null
for n in $(seq 25); do echo "url = http://a.cdn.test/files/$n"; done | curl -sS -K - >/dev/null
curl -fsS http://inner.test:8000/echo >/dev/null
python3 -c 'import socket; assert socket.create_connection(("api.test", 7001)).recv(1)'
getent hosts other.test >/dev/null
SH
    policy '[network]' 'allow = *.test' 'private = 127.0.0.0/8' '[secrets]' 'secret = KEY@*.test'
    online KEY=$KEY --policy policy.ini -- sh job.sh
    sandtape policy suggest last >suggested.ini
    same "$(sed -n '/^\[secrets/,/^$/p; /^\[network/,$p' suggested.ini | grep -v '^ca =\|^$')" '[secrets]
secret = KEY@api.test
[network]
allow = api.test:7001
allow = other.test:443
private = 127.0.0.1:8000
[host web.test:443]
allow = GET /hello
[host api.test:443]
allow = POST /echo/a
[host a.cdn.test:80]
allow = GET /files/*
[host inner.test:8000]
allow = GET /echo'
    : >"$LAB/origin.log"
    run -0 online KEY=$KEY --policy suggested.ini -- sh job.sh
    same "$(events 'select(.verdict == "denied")')" ""
    contains "$(<"$LAB/origin.log")" "Bearer $KEY"
    for more in https://web.test/ http://web.test/hello https://api.test/echo/a https://echo.test/; do
        run ! online KEY=$KEY --policy suggested.ini -- curl -fsS $more
    done
}

@test "a suggestion is never wider than the rules that the run had" {
    policy '[host web.test:443]' 'allow = GET /a/*' 'allow = GET /b/*' 'deny = /a/private' 'bodies = hash'
    online --policy policy.ini -- curl -sS 'https://web.test/{a,b}/[1-15]' >/dev/null
    sandtape policy suggest last >suggested.ini
    same "$(sed -n '/^\[host/,$p' suggested.ini)" "$(sed 's|deny = |&* |' policy.ini)"
}

@test "the upload budget of a policy takes effect" {
    policy '[limits]' 'upload-budget = 64K' '[network]' 'allow = api.test'
    head -c 1M /dev/zero >big
    online --policy policy.ini -- curl -fsS -d small https://api.test/echo
    run ! online --policy policy.ini -- curl -fsS --data-binary @big https://api.test/echo
    same "$(events .limit --kind limit.hit)" upload-budget
}

@test "a secret in a URL, a header and a body is nowhere in the store" {
    local key='kP9/vQ2+mX7zL4wN8&rT5'
    run -0 online "KEY=$key" --allow api.test --secret KEY -- sh -c '
        curl -fsS -G --data-urlencode "k=$KEY" https://api.test/echo
        curl -fsS -u "me:$KEY" -H "Transfer-Encoding: chunked" --data-urlencode "k=$KEY" https://api.test/echo'
    contains "$(<"$LAB/origin.log")" mX7zL4wN8
    contains "$(events .url --kind net.http)" k=REDACTED_KEY_
    "$TOOLS/store_text" "$SANDTAPE_HOME" >text
    run -1 grep -roaF -e mX7zL4wN8 -e "$(printf 'me:%s' "$key" | base64 | cut -c5-24)" text "$SANDTAPE_HOME"
}
