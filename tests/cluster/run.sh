#!/bin/bash
# usage: run.sh [BATS ARGUMENT...]
# Runs broker.bats in a cluster, and checks that the host is as it was after each way of ending one.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
export CLUSTER=${CLUSTER:-/var/tmp/sandtape-cluster} PATH=$PATH:/usr/sbin:/sbin
# shellcheck source=tests/cluster/common.bash
. "$here/common.bash"

# All that is started for the cluster has this in its environment; pods are found by their cgroups.
mark=CLUSTER_TEST=$$

processes() {
    grep -lszxF "$mark" /proc/[0-9]*/environ || true
}

host_state() {
    processes
    findmnt --raw --noheadings --output TARGET,FSTYPE,OPTIONS
    find /sys/fs/cgroup \( -name "${CLUSTER##*/}" -o -name 'kubepods*' \) -prune -print 2>/dev/null || true
    ip -brief link
    ip route
    nft --stateless list ruleset
    sysctl --ignore vm.overcommit_memory vm.panic_on_oom kernel.panic kernel.panic_on_oops \
        kernel.keys kernel.hostname net.ipv4.ip_forward net.netfilter.nf_conntrack_max
    ls -d "$CLUSTER" /var/lib/{kubelet,cni} /var/log/{pods,containers} /run/{containerd,netns} \
        /{etc,opt}/cni /opt/containerd /usr/libexec/kubernetes ~/.kube 2>/dev/null || true
}

left_nothing() {
    diff <(echo "$before") <(host_state) || die "$1 left the above behind"
    echo "ok $1 left nothing behind"
}

# shellcheck disable=SC2317 # wait_for calls it
no_processes() {
    [[ -z $(processes) ]]
}

# end_early SIGNAL: sends it once a node has its mounts, cgroups and containerd.
end_early() {
    local pid log=$CLUSTER/logs/node2.log
    [[ ! -f $log ]] || : >"$log"
    env --default-signal "$mark" "$here/cluster.sh" sleep "$PATIENCE_S" &
    pid=$!
    wait_for "a node to start" grep -q 'containerd successfully booted' "$log" || true
    kill "-$1" "$pid" || die "the cluster did not start"
    wait "$pid" 2>/dev/null || true
}

before=$(host_state)
end_early KILL
wait_for "the processes of a killed cluster to end" no_processes
end_early INT
left_nothing "kill -9, another start and Ctrl-C"

status=0
env "$mark" "$here/cluster.sh" bats --timing --print-output-on-failure "$@" "$here/broker.bats" ||
    status=$?
left_nothing "the whole test"
exit "$status"
