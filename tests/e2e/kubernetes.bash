# A broker with the Kubernetes launcher, and a mock API server whose pods are real workers.
# shellcheck disable=SC2034 # the variables are for the tests

load broker

MOCKS=$ROOT/tests/e2e/kubernetes

# certificate NAME: makes NAME.crt and NAME.key, for 127.0.0.1.
certificate() {
    openssl req -x509 -newkey ed25519 -nodes -subj /CN=api -addext subjectAltName=IP:127.0.0.1 \
        -keyout "$1.key" -out "$1.crt" 2>/dev/null
}

# The first test of a file makes the store and the certificate, and the others copy them.
prepare_files() {
    local made=$BATS_FILE_TMPDIR/prepared
    if [[ -d $made ]]; then
        cp -a "$made/." "$BATS_TEST_TMPDIR"
        common_setup
        read -r TOKEN RIVAL <tokens
    else
        TEST_SENSOR=auto broker_setup
        certificate api
        echo "$TOKEN $RIVAL" >tokens
        cp -a "$BATS_TEST_TMPDIR" "$made"
    fi
}

cluster_setup() {
    prepare_files
    echo first >api.token
    "${INSIDE[@]}" python3 -S "$MOCKS/api_server.py" "$SANDTAPE" 2>api.log 3>&- &
    API_SERVER=$!
    eventually test -s ports
    read -r API_PORT WORKER_PORT <ports
}

setup() {
    cluster_setup
}

teardown() {
    [[ ${API_SERVER-} ]] || return 0
    local failed=0
    broker_teardown || failed=1
    kill "$API_SERVER"
    wait "$API_SERVER" || failed=1
    ! grep -E 'ERROR: .*Sanitizer|runtime error|Traceback' ./*.log || failed=1
    [[ ${BATS_TEST_COMPLETED-} ]] || tail -n 40 log ./*.log
    return $failed
}

# serve_cluster [INI_LINE...]: the lines go under [kubernetes].
serve_cluster() {
    serve 'launcher = kubernetes' 'workers = 16' '[kubernetes]' 'image = sandtape:test' \
        'namespace = jobs' "api = https://${API_HOST:-127.0.0.1}:$API_PORT" \
        "api-ca = ${API_CA:-api.crt}" "api-token = ${API_TOKEN:-api.token}" \
        "worker-listen = 127.0.0.1:$WORKER_PORT" "worker-address = 127.0.0.1:$WORKER_PORT" "$@"
}

# cluster METHOD [JSON]: see api_server.py.
cluster() {
    "${INSIDE[@]}" curl -sSf --noproxy '*' --cacert api.crt -d "${2:-{\}}" \
        "https://127.0.0.1:$API_PORT/control/$1"
}

# on RUN METHOD [MEMBERS]
on() {
    cluster "$2" "{\"run\": \"$1\"${3:+, $3}}" >/dev/null
}

# pods JSON: what becomes of the pods of later Jobs.
pods() {
    cluster set "{\"pods\": $1}" >/dev/null
}

# refusals JSON
refusals() {
    cluster set "{\"refusals\": [$1]}" >/dev/null
}

# has_jobs [RUN...]: the cluster has exactly these.
has_jobs() {
    same "$(cluster runs | tr -d '[]",')" "$*"
}

# held [CODE [MORE_JSON]]: submits a job whose pod is not started, and prints its ID.
held() {
    local id
    id=$(submit "${1:-echo ran}" "${@:2}")
    eventually test -s "$id.json"
    echo "$id"
}

# await_output ID: the follower stays until the job ends.
await_output() {
    grep -q -m 1 '^event: stdout' < <(api "/jobs/$1/events" -N -D /dev/null 2>/dev/null 3>&-)
}

# running: submits a job that stays, and prints its ID once its output is on the tape.
running() {
    local id
    id=$(submit 'echo began; exec sleep 300')
    await_output "$id"
    echo "$id"
}

# ending ID
ending() {
    result "$1" '"\(.status): \(.reason)"'
}

token_of() {
    jq -r '.spec.template.spec.containers[0].env[] | select(.name == "SANDTAPE_TOKEN").value' "$1.json"
}

# rogue RUN TRICK [TOKEN]: see rogue.py.
rogue() {
    python3 -S "$MOCKS/rogue.py" "$WORKER_PORT" "$1" "${3:-$(token_of "$1")}" "$2" 3>&-
}

# worker RUN TOKEN: a real one, apart from the cluster.
worker() {
    SANDTAPE_BROKER=127.0.0.1:$WORKER_PORT SANDTAPE_RUN=$1 SANDTAPE_TOKEN=$2 sandtape serve-pod
}

# waiting REASON: the status of such a pod.
waiting() {
    echo "{\"phase\": \"Pending\", \"containerStatuses\":
        [{\"state\": {\"waiting\": {\"reason\": \"$1\", \"message\": \"inner words\"}}}]}"
}

# sealed_with_gap ID REASON
sealed_with_gap() {
    local status=0
    sandtape verify "$1" >/dev/null || status=$?
    same "$status $(sandtape events "$1" --kind record.gap --json | jq -r .reason)" "3 $2" &&
        [[ $(result "$1" .citation) == sandtape:* ]]
}
