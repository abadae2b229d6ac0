#!/bin/bash
# usage: install.sh FOLDER
# Installs what the cluster needs: Debian's packages, and Kubernetes from conda-forge in FOLDER.
set -euo pipefail

folder=$1
packages=$(dirname "$0")/../../scripts/packages.sh
kubernetes=1.34

if ((EUID != 0)); then
    echo "The cluster needs root: run 'sudo make test-cluster'." >&2
    exit 1
fi
if [[ ! -x $folder/bin/kubelet ]] && ! command -v micromamba >/dev/null; then
    cat >&2 <<END
Debian has no Kubernetes server. It comes from conda-forge, by micromamba, which is not on PATH.
Install micromamba, or put kube-apiserver, kube-controller-manager, kube-scheduler, kubelet,
kube-proxy and kubectl $kubernetes in $folder/bin.
END
    exit 1
fi

# These two packages would start a service on the host. One that is masked neither starts nor is
# enabled; one that the host has already is left alone.
new=()
if [[ -d /run/systemd/system ]]; then
    for service in containerd etcd; do
        command -v "$service" >/dev/null || new+=("$service.service")
    done
fi
if ((${#new[@]})); then
    systemctl --quiet mask "${new[@]}"
    trap 'systemctl --quiet unmask "${new[@]}"; systemctl --quiet disable "${new[@]}"' EXIT
fi
"$packages" install build image cluster

if [[ ! -x $folder/bin/kubelet ]]; then
    echo "Installing Kubernetes $kubernetes from conda-forge in $folder"
    micromamba create --quiet --yes --prefix "$(realpath -m "$folder")" --channel conda-forge \
        kubernetes-{server,node,client}="$kubernetes"
fi
