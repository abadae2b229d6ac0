# Deploys the shipped manifests, and talks to the broker in them.
# shellcheck disable=SC2034 # the variables are for the tests

load ../e2e/common
load ../e2e/broker
load common

WITNESS=$CONTROL:8080
WORKERS=/api/v1/namespaces/sandtape-jobs/pods
SHARED=$BATS_FILE_TMPDIR

# What an operator brings: a volume, here on node1, and a certificate.
provide() {
    on_node node1 install -d -m 755 /var/lib/store
    kubectl create -f - <<END
apiVersion: v1
kind: PersistentVolume
metadata: {name: store}
spec:
  capacity: {storage: 100Gi}
  accessModes: [ReadWriteOnce]
  local: {path: /var/lib/store}
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [node1]}]
END
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=broker \
        -addext "subjectAltName=IP:$1" -keyout "$SHARED/tls.key" -out "$SHARED/tls.crt"
    kubectl -n sandtape create secret tls sandtape-tls --cert "$SHARED/tls.crt" --key "$SHARED/tls.key"
}

deploy() {
    local address
    kubectl apply -k "$ROOT/deploy/kubernetes"
    address=$(kube /api/v1/namespaces/sandtape/services/sandtape | jq -r .spec.clusterIP)
    provide "$address"
    export URL=https://$address:7411 CURL_CA_BUNDLE=$SHARED/tls.crt TOKEN=none
    wait_for "the broker" broker_is_up 0
    IMAGE=$(broker_pod | jq -r '.spec.containers[0].image')
    export IMAGE

    in_broker tenant add acme --concurrency 6
    add_runtime bash '[limits]' 'memory = 128M' 'timeout = 20m' '[network]' "allow = $WITNESS"
    TOKEN=$(in_broker token create acme alice)
}

broker_pod() {
    kube /api/v1/namespaces/sandtape/pods/sandtape-0
}

# broker_is_up RESTARTS
broker_is_up() {
    broker_pod | jq -e ".status.containerStatuses[0] | .restartCount == $1 and .state.running" &&
        api /health --fail --max-time 5
}

in_broker() {
    kubectl -n sandtape exec -i sandtape-0 -- sandtape "$@"
}

# add_runtime NAME POLICY_LINE...
add_runtime() {
    printf '%s\n' "${@:2}" |
        in_broker runtime add "$1" --file job.sh --policy /dev/stdin --grant acme -- bash job.sh
}

# The witness is a web server that each job calls first. Its log says which jobs ran, and how often,
# without taking the broker's word.
start_witness() {
    mkdir "$SHARED/witness"
    echo seen >"$SHARED/witness/index.html"
    python3 -m http.server --bind "$CONTROL" --directory "$SHARED/witness" "${WITNESS#*:}" \
        >/dev/null 2>"$SHARED/witness.log" 3>&- &
    echo $! >"$SHARED/witness.pid"
    wait_for "the witness" curl -sSf "http://$WITNESS/"
}

witnessed() {
    sed -n 's|.*"GET /?\([^ ]*\) .*|\1|p' "$SHARED/witness.log"
}

was_witnessed() {
    witnessed | grep -x "$1"
}

# start_job NAME [CODE [RUNTIME]]: prints the job's ID.
start_job() {
    local code="exec 3<>/dev/tcp/${WITNESS/://}
        printf 'GET /?$1 HTTP/1.1\r\nHost: $WITNESS\r\nConnection: close\r\n\r\n' >&3
        tail -n 1 <&3
        echo $1 \$RANDOM >result.txt
        ${2-}"
    submit "$code" "runtime: \"${3-bash}\", labels: {name: \"$1\"}"
}

has_ended() {
    api "/jobs/$1?wait=20" | jq -e '{status, reason}, .finished'
}

# outcome ID JQ_FILTER
outcome() {
    wait_for "job $1 to end" has_ended "$1" && result "$1" "$2"
}

no_workers() {
    same "$(kube "$WORKERS" | jq -r '.items[].metadata.name')" "" &&
        same "$(kube /apis/batch/v1/namespaces/sandtape-jobs/jobs | jq -r '.items[].metadata.name')" ""
}

worker_of() {
    kube "$WORKERS?labelSelector=sandtape/job=$1" | jq -e '.items[0]'
}

# audit JQ_FILTER: over the API server's log.
audit() {
    jq -r "$1" "$CLUSTER/audit.jsonl"
}

say() {
    sed 's/^/# /' >&3
}

setup() {
    WORK=$BATS_TEST_TMPDIR
    export SANDTAPE_HOME=$WORK/store
    cd "$WORK" || return
}

teardown() {
    if [[ ${BROKER-} ]]; then
        kill "$BROKER"
        wait "$BROKER"
    fi
    [[ ${BATS_TEST_COMPLETED-} ]] && return
    kubectl get pods --all-namespaces -o wide
    kubectl -n sandtape logs --tail 30 sandtape-0
    kubectl get events --all-namespaces --field-selector type=Warning,reason!=MissingClusterDNS | tail
}
