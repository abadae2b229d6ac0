# A broker with the Kubernetes launcher, and a mock API server whose pods are real workers.
# shellcheck disable=SC2034 # the variables are for the tests

load broker

MOCKS=$ROOT/tests/e2e/kubernetes

# certificate NAME: makes NAME.crt and NAME.key, for 127.0.0.1.
certificate() {
    openssl req -x509 -newkey ed25519 -nodes -subj /CN=api -addext subjectAltName=IP:127.0.0.1 \
        -keyout "$1.key" -out "$1.crt" 2>/dev/null
}

setup() {
    TEST_SENSOR=auto broker_setup
    certificate api
    echo first >api.token
    python3 -S "$MOCKS/api_server.py" "$SANDTAPE" 2>api.log 3>&- &
    API_SERVER=$!
    eventually test -s ports
    read -r API_PORT WORKER_PORT <ports
}

teardown() {
    local failed=0
    broker_teardown || failed=1
    kill "$API_SERVER"
    wait "$API_SERVER" || failed=1
    ! grep -E 'Sanitizer|runtime error|Traceback' ./*.log || failed=1
    [[ ${BATS_TEST_COMPLETED-} ]] || tail -n 40 log ./*.log
    return $failed
}

# serve_cluster [INI_LINE...]: the lines go under [kubernetes].
serve_cluster() {
    serve 'launcher = kubernetes' 'workers = 8' '[kubernetes]' 'image = sandtape:test' \
        'namespace = jobs' "api = https://${API_HOST:-127.0.0.1}:$API_PORT" \
        "api-ca = ${API_CA:-api.crt}" "api-token = ${API_TOKEN:-api.token}" \
        "worker-listen = 127.0.0.1:$WORKER_PORT" "worker-address = 127.0.0.1:$WORKER_PORT" "$@"
}

# cluster METHOD [JSON]: see api_server.py.
cluster() {
    curl -sSf --noproxy '*' --cacert api.crt -d "${2:-{\}}" "https://127.0.0.1:$API_PORT/control/$1"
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

# held [CODE]: submits a job whose pod is not started, and prints its ID.
held() {
    local id
    id=$(submit "${1:-echo ran}")
    eventually test -s "$id.json"
    echo "$id"
}

# running: submits a job that stays, and prints its ID once its output is on the tape.
running() {
    local id
    id=$(submit 'echo began; exec sleep 300')
    eventually has_printed "$id" began
    echo "$id"
}

# ending ID
ending() {
    result "$1" '"\(.status): \(.reason)"'
}

token_of() {
    jq -r '.spec.template.spec.containers[0].env[] | select(.name == "SANDTAPE_TOKEN").value' "$1.json"
}
