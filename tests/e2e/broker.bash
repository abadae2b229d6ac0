# Shared by the broker's tests. Each starts with the tenants acme (TOKEN, of alice) and rival
# (RIVAL), and the runtime `sh`.
# shellcheck disable=SC2034 # the variables are for the tests

load common

INSIDE=() # a command that takes the broker and its clients into another network

broker_setup() {
    common_setup
    EXAMPLES=$ROOT/docs/examples
    printf '[recording]\nsensor = %s\n' "$TEST_SENSOR" >sensor.ini
    sandtape tenant add acme
    sandtape tenant add rival
    runtime sh
    TOKEN=$(sandtape token create acme alice)
    RIVAL=$(sandtape token create rival eve)
}

setup() {
    broker_setup
}

# Under ASan, a leak or a fault in the broker shows in its exit status.
broker_teardown() {
    [[ -n ${BROKER-} ]] || return 0
    kill -TERM "$BROKER"
    kill -INT "$BROKER" 2>/dev/null || true
    wait "$BROKER" && ! grep -E 'Sanitizer|runtime error' "$WORK/log" && return
    cat "$WORK/log"
    return 1
}

teardown() {
    broker_teardown
}

# runtime NAME [FLAGS]: one that runs shell code, for both tenants.
runtime() {
    sandtape runtime add "$1" --file job.sh --policy sensor.ini --grant acme,rival "${@:2}" \
        -- sh job.sh
}

# serve [INI_LINE...]
serve() {
    printf '%s\n' '[server]' 'listen = 127.0.0.1:0' "$@" >broker.ini
    : >greeting
    "${INSIDE[@]}" "$SANDTAPE" serve --config broker.ini >greeting 2>>log 3>&- &
    BROKER=$!
    eventually grep -q listening greeting
    URL=$(sed -n '1s/listening on //p' greeting)
}

crash() {
    kill -KILL "$BROKER"
    wait "$BROKER" || true
    BROKER=
}

# api PATH [CURL_FLAGS]: prints the body, and leaves the head in the file `headers`.
api() {
    "${INSIDE[@]}" curl -sS --noproxy '*' --max-time 60 -D headers \
        -H "Authorization: Bearer $TOKEN" "${@:2}" "$URL$1"
}

# code PATH [CURL_FLAGS]: prints the status, and leaves the body in the file `body`.
code() {
    api "$@" -o body -w '%{http_code}'
}

header() {
    tr -d '\r' <headers | sed -n "s/^$1: //Ip"
}

# refused STATUS TYPE PATH [CURL_FLAGS]
refused() {
    same "$(code "${@:3}") $(jq -r '"\(.status) \(.type)"' body)" "$1 $1 urn:sandtape:problem:$2" &&
        same "$(header Content-Type)" application/problem+json
}

# request CODE [MORE_JSON]
request() {
    jq -nc --arg code "$1" "{runtime: \"sh\", code: \$code} + {${2-}}"
}

# submit CODE [MORE_JSON]: prints the job's ID.
submit() {
    api /jobs -d "$(request "$@")" | jq -er .id
}

# result ID [JQ_FILTER]: once it has ended.
result() {
    api "/jobs/$1?wait=50" | jq -rc "${2-.}"
}

# upload NAME TEXT: prints the input's ID.
upload() {
    api "/inputs?name=$1" --data-binary "$2" | jq -er .id
}

has_status() {
    [[ $(api "/jobs/$1" | jq -r .status) == "$2" ]]
}

# has_printed ID TEXT: by its tape.
has_printed() {
    sandtape output "$1" | grep -q "$2"
}
