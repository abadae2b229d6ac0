#!/usr/bin/env bats
# The broker as a server: where it listens, and what it does with clients that misbehave.

load broker

# raw TEXT: sends it, keeps the connection open, and prints the status of each reply.
raw() {
    local socket
    exec {socket}<>"/dev/tcp/127.0.0.1/${URL##*:}"
    printf '%b' "$1" >&"$socket"
    timeout 20 cat <&"$socket" | sed -n 's|^HTTP/1.1 \([0-9]*\).*|\1|p' | xargs
    exec {socket}>&-
}

@test "it listens on a Unix socket, also after a crash, and alone on its store" {
    serve 'listen = unix:api.sock'
    crash
    serve 'listen = unix:api.sock'
    same "$(api /health --unix-socket api.sock | jq -r .status)" ok
    run -1 sandtape serve --listen 127.0.0.1:0
    contains "$output" 'another broker serves the store'
}

@test "any address but loopback needs TLS" {
    run -1 sandtape serve --listen 0.0.0.0:0
    contains "$output" 'tokens would cross the network in clear text'
    certify() {
        openssl req -x509 -newkey ed25519 -nodes -keyout key.pem -out cert.pem -subj /CN=broker \
            -addext subjectAltName=IP:127.0.0.1 2>/dev/null
    }
    certify
    serve 'tls-certificate = cert.pem' 'tls-key = key.pem'
    contains "$URL" https://
    export CURL_CA_BUNDLE=$WORK/cert.pem
    head -c 3000000 /dev/urandom >large
    cmp large <(api "/inputs/$(upload large @large)/content")
    api "/jobs/$(submit 'echo secure')/events" >stream
    contains "$(tail -2 stream)" '"stdout":"secure\n"'
    URL=${URL/https/http} run ! api /health
    certify
    run ! api /health
    kill -HUP "$BROKER"
    eventually api /health
}

@test "oversized, malformed and deeply nested requests are refused" {
    serve '[limits]' 'request-size = 256K' 'input-size = 1M'
    head -c 2000000 /dev/zero >large
    for coding in 'Accept: */*' 'Expect:' 'Transfer-Encoding: chunked'; do
        refused 413 too-large /jobs --data-binary @large -H "$coding"
        refused 413 too-large '/inputs?name=a' --data-binary @large -H "$coding"
    done
    same "$(api /inputs)" '{"inputs":[],"next":null}'
    refused 415 media-type '/inputs?name=a' -F file=@sensor.ini
    refused 431 head-too-large /health -H "X: $(printf '%040000d' 0)"
    for body in '{"runtime"' '[]' '{"code": "a", "code": "b"}' '{"code": "\u0000"}' $'"\xff"' \
        "$(printf '[%.0s' {1..50000})" "[$(seq -s, 20000)]"; do
        refused 400 malformed /jobs -d "$body"
    done
    refused 404 not-found /nothing
    refused 405 method /jobs -X DELETE
    same "$(header Allow)" 'POST, GET'
    same "$(raw 'nonsense\r\n\r\n')" 400
    same "$(raw 'POST /jobs HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n')" 400
    same "$(raw 'POST /jobs HTTP/1.1\r\nContent-Length: 99999999999\r\n\r\n')" 401
    same "$(raw 'HEAD /health HTTP/1.1\r\n\r\nGET /x HTTP/1.1\r\n\r\nGET /health HTTP/1.0\r\n\r\n')" '200 404 200'
}

@test "slow and idle clients are dropped, and lock nobody out" {
    serve '[limits]' 'client-timeout = 500ms'
    same "$(raw 'GET /health HTTP/1.1\r\nHost: a')" 408
    same "$(raw "POST /inputs?name=a HTTP/1.1\r\nAuthorization: Bearer $TOKEN\r\nContent-Length: 9\r\n\r\nab")" 408
    same "$(raw '')" ''
    same "$(ls "$SANDTAPE_HOME/broker/inputs")" ''

    teardown
    serve '[limits]' 'connections = 8' 'client-timeout = 1h' 'tenant-requests = 1'
    for _ in {1..20}; do
        exec {idle}<>"/dev/tcp/127.0.0.1/${URL##*:}"
        printf 'GET /he' >&"$idle"
    done
    id=$(submit 'seq 3000000')
    same "$(result "$id" .status)" exited
    exec {stalled}<>"/dev/tcp/127.0.0.1/${URL##*:}"
    printf 'GET /jobs/%s/output HTTP/1.1\r\nAuthorization: Bearer %s\r\n\r\n' "$id" "$TOKEN" >&"$stalled"
    read -r -t 30 -u "$stalled"
    refused 429 too-many-requests /jobs
    same "$(TOKEN=$RIVAL code /jobs)" 200
    exec {stalled}>&-
    eventually api /jobs --fail
}

@test "replies have the members that the OpenAPI document requires" {
    runtime sh --check true
    serve
    api /openapi.json >openapi.json
    conforms() {
        jq -c --slurpfile document openapi.json --arg name "$1" '
            $document[0].components.schemas[$name] | (.required // .allOf[1].required)' -n >required
        same "$(jq -c --slurpfile required required '$required[0] - keys')" '[]'
    }
    id=$(submit 'echo >a')
    api "/inputs/$(upload a a)" | conforms Input
    result "$id" | conforms Job
    result "$id" .check | conforms Check
    result "$id" '.artifacts[0]' | conforms Artifact
    api /jobs | jq '.jobs[0]' | conforms JobBrief
    api /runtimes | jq '.runtimes[0]' | conforms Runtime
    api /tenant | conforms Tenant
    api /nothing | conforms Problem
    contains "$(api /metrics)" 'sandtape_jobs_ended_total{tenant="acme",status="exited"} 1'
}

@test "the configuration reads as people type it, and a mistake is named with its line" {
    sandtape serve --config "$EXAMPLES/broker/broker.ini" --check >clean
    contains "$(<clean)" 'input-size = 1G'
    same "$(sandtape serve --config clean --check)" "$(<clean)"
    { printf '\xef\xbb\xbf' && sed 's/input-size/  Input_Size/; s/\[limits\]/[ LIMITS ] ; note/; s/$/\r/' \
        "$EXAMPLES/broker/broker.ini"; } >typed.ini
    same "$(sandtape serve --config typed.ini --check)" "$(<clean)"
    while IFS='|' read -r text message; do
        printf '%b' "$text" >bad.ini
        run -1 sandtape serve --config bad.ini --check
        contains "$output" "$message"
    done <<'END'
[server]\nwokers = 2|bad.ini:2: unknown key 'wokers'; did you mean 'workers'?
[limits]\nworkers = 2|bad.ini:2: 'workers' belongs under [server]
[server]\nworkers = 2\nworkers = 3|bad.ini:3: workers: it takes one value, and line 2 has set it
[expiry]\nqueued = 0|must be more than 0
[runtime x]|unknown section [runtime]
[server]\ntls-key = k|TLS needs both
END
}

@test "the operator's commands refuse what could not work" {
    run -2 sandtape tenant add 'a/b'
    run -1 sandtape tenant add acme
    run -2 sandtape tenant set acme --storage 0
    run -1 sandtape token create nobody alice
    run -2 sandtape token create acme alice --role admin
    run -1 sandtape token revoke 00000000
    run -2 runtime x --check ''
    run -1 runtime x --artifact-types exe
    run -1 runtime x --grant nobody
    printf '[paths]\nworkspace = /tmp\n' >shared.ini
    run -1 runtime x --policy shared.ini
    same "$(sandtape runtime ls --json | jq -c '[.name, .tenants]')" '["sh",["acme","rival"]]'
    sandtape runtime rm sh
    contains "$(sandtape runtime ls)" 'none yet'
    contains "$(sandtape tenant ls)" '0 B of 10'
}
