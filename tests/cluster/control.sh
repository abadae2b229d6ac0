#!/bin/bash
# usage: control.sh COMMAND...
# The first process of cluster.sh's namespaces: the network, the control plane, the nodes, COMMAND.
set -euo pipefail

here=$(dirname "$0")
# shellcheck source=tests/cluster/common.bash
. "$here/common.bash"
(($$ == 1)) || die "only cluster.sh may run this"

nodes=(1 2)
unset {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY
export KUBECONFIG=$CLUSTER/admin.conf KUBECACHEDIR=$CLUSTER/cache TMPDIR=$CLUSTER/tmp

start() {
    "$@" >"$CLUSTER/logs/$1.log" 2>&1 </dev/null &
}

# add_user FILE USER GROUP
add_user() {
    local token
    token=$(openssl rand -hex 16)
    echo "$token,$2,$2,$3" >>"$CLUSTER/tokens.csv"
    echo "Authorization: Bearer $token" >"$CLUSTER/$1.header"
    cat >"$CLUSTER/$1.conf" <<END
apiVersion: v1
kind: Config
clusters: [{name: test, cluster: {server: "$API", certificate-authority: "$CLUSTER/api.crt"}}]
users: [{name: test, user: {token: "$token"}}]
contexts: [{name: test, context: {cluster: test, user: test}}]
current-context: test
END
}

make_credentials() {
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=api \
        -addext "subjectAltName=IP:$CONTROL,IP:$SERVICE_NET.1" \
        -keyout "$CLUSTER/api.key" -out "$CLUSTER/api.crt" 2>/dev/null
    openssl ecparam -name prime256v1 -genkey -noout -out "$CLUSTER/accounts.key"
    add_user admin admin system:masters
    for n in "${nodes[@]}"; do add_user "node$n" "system:node:node$n" system:nodes; done
}

make_network() {
    ip link set lo up
    ip link add nodes type bridge
    ip address add "$CONTROL/24" dev nodes
    ip link set nodes up
    ip route add "$SERVICE_NET.0/24" via "$NODE_NET.1"
}

start_control_plane() {
    local client=(--kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0)
    # What service accounts asked for, and where each pod went.
    cat >"$CLUSTER/audit.yaml" <<END
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - {level: Request, resources: [{resources: [pods/binding]}]}
  - {level: Metadata, userGroups: ["system:serviceaccounts"]}
END
    start etcd --data-dir /run/etcd
    # The estimate of list sizes needs a newer etcd than Debian 12 has.
    start kube-apiserver --etcd-servers http://127.0.0.1:2379 \
        --feature-gates SizeBasedListCostEstimate=false \
        --advertise-address "$CONTROL" --service-cluster-ip-range "$SERVICE_NET.0/24" \
        --tls-cert-file "$CLUSTER/api.crt" --tls-private-key-file "$CLUSTER/api.key" \
        --token-auth-file "$CLUSTER/tokens.csv" --authorization-mode Node,RBAC \
        --service-account-issuer "$API" --service-account-key-file "$CLUSTER/accounts.key" \
        --service-account-signing-key-file "$CLUSTER/accounts.key" \
        --audit-policy-file "$CLUSTER/audit.yaml" --audit-log-path "$CLUSTER/audit.jsonl" \
        --default-unreachable-toleration-seconds 1 \
        --allow-privileged --kubelet-preferred-address-types InternalIP
    wait_for "the API server" kube /readyz
    start kube-controller-manager "${client[@]}" --root-ca-file "$CLUSTER/api.crt" \
        --service-account-private-key-file "$CLUSTER/accounts.key" \
        --node-monitor-grace-period 30s --flex-volume-plugin-dir /run/flex
    start kube-scheduler "${client[@]}"
}

has_own_network() {
    [[ $(readlink "/proc/$1/ns/net") != "$(readlink /proc/1/ns/net)" ]]
}

start_node() {
    local name=node$1 pid
    mkdir "$CLUSTER/$name"
    (
        enter_cgroup "$name"
        exec unshare --net --mount --pid --uts --ipc --cgroup --fork --kill-child --mount-proc \
            "$here/node.sh" "$1" "${nodes[@]}"
    ) >"$CLUSTER/logs/$name.log" 2>&1 </dev/null &
    pid=$!
    disown
    echo "$pid" >"$CLUSTER/$name/pid"
    wait_for "the namespaces of $name" has_own_network "$pid"
    ip link add "$name" master nodes up type veth peer name eth0 netns "$pid"
    ip route add "$POD_NET.$1.0/24" via "$NODE_NET.$1"
}

# Nodes need an image for the process that holds each pod's namespaces. Ours will do, asleep.
make_images() {
    local name
    mkdir "$CLUSTER/images"
    tar -C "$CLUSTER/images" -xf "$CLUSTER_IMAGE"
    name=$(umoci ls --layout "$CLUSTER/images")
    umoci config --image "$CLUSTER/images:$name" --tag localhost/pause:1 \
        --config.entrypoint sleep --config.cmd infinity
}

node_is_ready() {
    kube "/api/v1/nodes/$1" | jq -e '.spec.taints == null and
        any(.status.conditions[]; .type == "Ready" and .status == "True")'
}

show_logs() {
    tail -n 15 "$CLUSTER"/logs/*.log | cut -c-300 >&2
}

mkdir "$CLUSTER/logs" "$TMPDIR"
trap show_logs EXIT
enter_cgroup control
mount -t tmpfs run /run
make_credentials
make_network
make_images
for n in "${nodes[@]}"; do start_node "$n"; done
start_control_plane
for n in "${nodes[@]}"; do wait_for "node$n" node_is_ready "node$n"; done
wait_for "the controllers" kube /api/v1/namespaces/default/serviceaccounts/default
trap - EXIT
echo "Two nodes are ready after $SECONDS s" >&2
"$@"
