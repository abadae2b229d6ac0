#!/bin/bash
# usage: cluster.sh COMMAND...
# Starts a Kubernetes cluster of two nodes, runs COMMAND beside its control plane with kubectl and
# KUBECONFIG set, and removes the cluster. It lives in namespaces of its own, with no route out, and
# dies with this script. The folder and cgroups that a kill -9 leaves go at the next start.
#
# CLUSTER         the folder for its state and logs, which must not exist
# CLUSTER_TOOLS   where install.sh put Kubernetes
# CLUSTER_IMAGE   the archive from `make image`, which each node loads
# shellcheck disable=SC2317 # functions that trap and wait_for call
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
export CLUSTER=${CLUSTER:-/var/tmp/sandtape-cluster}
CLUSTER_TOOLS=$(realpath -m "${CLUSTER_TOOLS:-$here/../../build/cluster}")
CLUSTER_IMAGE=$(realpath -m "${CLUSTER_IMAGE:-$here/../../build/image/sandtape.tar}")
export CLUSTER_IMAGE PATH=$CLUSTER_TOOLS/bin:$PATH:/usr/sbin:/sbin
# shellcheck source=tests/cluster/common.bash
. "$here/common.bash"

(($#)) || die "usage: cluster.sh COMMAND..."
((EUID == 0)) || die "the cluster needs root"
[[ -x $CLUSTER_TOOLS/bin/kubelet ]] || die "$CLUSTER_TOOLS has no kubelet: run make test-cluster"
[[ -f $CLUSTER_IMAGE ]] || die "$CLUSTER_IMAGE is missing: run make image"

# A folder for the cluster in each hierarchy. It lies below our own, so that our limits hold for
# it; but under pure v2 only the root may both hold processes and hand controllers down.
cgroup_folders() {
    local name=${CLUSTER##*/} controllers path point
    if cgroups_are_v2; then
        echo "/sys/fs/cgroup/$name"
        return
    fi
    while IFS=: read -r _ controllers path; do
        point=/sys/fs/cgroup/${controllers#name=}
        [[ $controllers ]] || point=/sys/fs/cgroup/unified
        if mountpoint -q "$point"; then echo "$point${path%/}/$name"; fi
    done </proc/self/cgroup
}

# A cgroup can be removed only once its processes are gone, so this also waits for them.
remove_cgroup() {
    [[ -d $1 ]] || return 0
    find "$1" -name freezer.state -exec sh -c 'for f; do echo THAWED >"$f"; done' sh {} +
    find "$1" -depth -type d -exec rmdir {} +
}

remove_state() {
    local folder
    while read -r folder; do
        wait_for "the cluster's processes to end" remove_cgroup "$folder"
    done <"$CLUSTER/cgroups"
    rm -rf --one-file-system "$CLUSTER"
}

finish() {
    trap '' INT TERM HUP
    if [[ ${cluster-} ]]; then
        kill -KILL "$cluster" 2>/dev/null || true
        wait "$cluster" 2>/dev/null || true
    fi
    remove_state
}

if [[ -e $CLUSTER ]]; then
    [[ -O $CLUSTER && ! -L $CLUSTER && -f $CLUSTER/cgroups ]] || die "$CLUSTER is in the way"
    flock -n "$CLUSTER" true || die "a cluster is running in $CLUSTER"
    remove_state
fi
mkdir -m 700 "$CLUSTER"
exec {lock}<"$CLUSTER"
flock "$lock"
cgroup_folders >"$CLUSTER/cgroups"
trap finish EXIT
trap 'exit 129' HUP
trap 'exit 130' INT
trap 'exit 143' TERM

while read -r folder; do make_cgroup "$folder"; done <"$CLUSTER/cgroups"
env --default-signal setpriv --pdeathsig KILL \
    unshare --net --mount --pid --uts --ipc --fork --kill-child --mount-proc \
    "$here/control.sh" "$@" <&0 {lock}<&- &
cluster=$!
status=0
wait "$cluster" || status=$?
cluster=
exit "$status"
