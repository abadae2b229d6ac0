# What the cluster's scripts and tests share.
# shellcheck disable=SC2034 # used by those that source this file

# These addresses exist only in the cluster's network namespaces. Node N is NODE_NET.N, and its pods
# are in POD_NET.N.0/24.
NODE_NET=10.77.0
POD_NET=10.78
SERVICE_NET=10.79.0
CONTROL=$NODE_NET.254
API=https://$CONTROL:6443
PATIENCE_S=${PATIENCE_S:-300}

die() {
    echo "${0##*/}: $*" >&2
    exit 1
}

# wait_for WHAT COMMAND...: repeats COMMAND until it succeeds, and shows its last words if it never does.
wait_for() {
    local what=$1 deadline=$((SECONDS + PATIENCE_S)) said
    shift
    until said=$("$@" 2>&1); do
        if ((SECONDS > deadline)); then
            printf 'waited %s s for %s\n%s\n' "$PATIENCE_S" "$what" "$said" >&2
            return 1
        fi
        sleep 0.3
    done
}

# kube PATH [CURL ARGUMENT...]: asks the API server as its administrator, at a tenth of kubectl's cost.
kube() {
    curl -sS --fail-with-body --noproxy '*' --max-time 60 --cacert "$CLUSTER/api.crt" \
        -H "@$CLUSTER/admin.header" "$API$1" "${@:2}"
}

# on_node NODE COMMAND...
on_node() {
    nsenter --target "$(node_init "$1")" --all "${@:2}"
}

node_init() {
    pgrep --parent "$(<"$CLUSTER/$1/pid")"
}

cgroups_are_v2() {
    [[ -e /sys/fs/cgroup/cgroup.controllers ]]
}

make_cgroup() {
    local file
    mkdir "$1"
    if cgroups_are_v2; then
        sed -E 's/[^ ]+/+&/g' "$1/../cgroup.controllers" >"$1/../cgroup.subtree_control"
        return
    fi
    for file in cpuset.cpus cpuset.mems; do
        if [[ -e $1/$file ]]; then cat "$1/../$file" >"$1/$file"; fi
    done
}

# Moves this shell to a new cgroup of the cluster, in every hierarchy.
enter_cgroup() {
    local folder
    while read -r folder; do
        make_cgroup "$folder/$1"
        echo "$BASHPID" >"$folder/$1/cgroup.procs"
    done <"$CLUSTER/cgroups"
}
