#!/bin/bash
# usage: enter.sh ROOT USER LINE
# Runs a shell line in a login shell of the system in the folder ROOT. Its mounts and processes end
# with it. It takes pivot_root, since the kernel gives no user namespaces to a chroot.
set -euo pipefail

if [[ $1 != --unshared ]]; then
    exec unshare --mount --pid --uts --fork --kill-child "$0" --unshared "$@"
fi
shift
root=$1
hostname localhost
mount --bind "$root" "$root"
mount -t proc proc "$root/proc"
mount --rbind /sys "$root/sys"
mount --rbind /dev "$root/dev"
cd "$root"
pivot_root . mnt
umount --lazy /mnt
# This shell stays, to reap orphans as a first process must.
env -i /bin/su --login "$2" --command "export LC_ALL=C.UTF-8; set -e; $3"
exit
