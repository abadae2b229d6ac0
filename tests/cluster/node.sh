#!/bin/bash
# usage: node.sh N ALL...
# The first process of node N's namespaces: containerd, kubelet and kube-proxy.
set -euo pipefail

# shellcheck source=tests/cluster/common.bash
. "$(dirname "$0")/common.bash"
(($$ == 1)) || die "only control.sh may run this"

number=$1
shift
name=node$number
home=$CLUSTER/$name
export TMPDIR=/run

# The node writes only to its own folder: the host's root is read-only here.
mount_folders() {
    local folder
    mount --bind "$home" "$home"
    for folder in lib log; do
        mkdir "$home/$folder"
        mount --bind "$home/$folder" "/var/$folder"
    done
    mount -t tmpfs run /run
    mount -o remount,bind,ro /
}

# Mounted afresh, each hierarchy starts at the node's own cgroup.
mount_cgroups() {
    local controllers point unified=false
    if cgroups_are_v2; then unified=true; fi
    mount -t sysfs -o ro sysfs /sys
    if $unified; then
        mount -t cgroup2 cgroup /sys/fs/cgroup
        mkdir /sys/fs/cgroup/init
        echo 1 >/sys/fs/cgroup/init/cgroup.procs
        return
    fi
    mount -t tmpfs -o mode=755 cgroup /sys/fs/cgroup
    while IFS=: read -r _ controllers _; do
        [[ $controllers ]] || continue
        point=/sys/fs/cgroup/${controllers#name=}
        mkdir "$point"
        mount -t cgroup -o "${controllers/name=/none,name=}" cgroup "$point"
    done </proc/self/cgroup
}

# kubelet insists on setting these, and they belong to the whole machine.
cover_sysctls() {
    local setting
    for setting in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops \
        kernel/keys/root_maxkeys kernel/keys/root_maxbytes; do
        cat "/proc/sys/$setting" >"/run/${setting##*/}"
        mount --bind "/run/${setting##*/}" "/proc/sys/$setting"
    done
}

join_network() {
    local other
    hostname "$name"
    wait_for "a network card" ip link show eth0
    ip link set lo up
    ip address add "$NODE_NET.$number/24" dev eth0
    ip link set eth0 up
    ip route add default via "$CONTROL"
    for other; do
        ((other == number)) || ip route add "$POD_NET.$other.0/24" via "$NODE_NET.$other"
    done
    echo 1 >/proc/sys/net/ipv4/ip_forward
}

configure() {
    mkdir /run/cni
    cat >/run/cni/pods.conflist <<END
{"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "pods",
 "isDefaultGateway": true, "ipam": {"type": "host-local", "subnet": "$POD_NET.$number.0/24"}}]}
END
    cat >/run/containerd.toml <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:1"
restrict_oom_score_adj = true
cni = {bin_dir = "/usr/lib/cni", conf_dir = "/run/cni"}
END
    cat >/run/kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
cgroupDriver: cgroupfs
evictionHard: {memory.available: 50Mi}
failSwapOn: false
imageGCHighThresholdPercent: 100
makeIPTablesUtilChains: false
oomScoreAdj: 0
resolvConf: ""
volumePluginDir: /run/flex
END
    # The zeros keep it from setting the machine's connection tracking.
    cat >/run/kube-proxy.yaml <<END
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
clientConnection: {kubeconfig: "$CLUSTER/admin.conf"}
clusterCIDR: $POD_NET.0.0/16
conntrack: {maxPerCore: 0, tcpEstablishedTimeout: 0s, tcpCloseWaitTimeout: 0s}
mode: nftables
oomScoreAdj: 0
END
}

mount_folders
mount_cgroups
cover_sysctls
mount --make-rshared /
join_network "$@"
configure

containerd --config /run/containerd.toml &
wait_for containerd ctr version
tar -C "$CLUSTER/images" -c oci-layout index.json blobs | ctr -n k8s.io images import -
wait_for "the API server" kube /readyz
kubelet --config /run/kubelet.yaml --kubeconfig "$CLUSTER/$name.conf" \
    --node-ip "$NODE_NET.$number" &
kube-proxy --config /run/kube-proxy.yaml &
wait
