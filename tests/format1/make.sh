#!/bin/bash
# usage: make.sh SANDTAPE FOLDER
# Made the store and the packed tape beside it, which tests/e2e/format1.bats reads. They stand for
# what users have kept, so never make them again: a new format gets a folder of its own.
#
# It needs root. The host name, the user and /srv are made up, in namespaces that end with it, and
# the signing keys end with them.
set -euo pipefail

if [[ $1 != --unshared ]]; then
    exec unshare --mount --uts --net --cgroup "$0" --unshared "$(realpath "$1")" "$(realpath "$2")"
fi
here=$(realpath "$(dirname "$0")")
result=$3
umask 022
hostname fixture
mount -t tmpfs -o mode=755 fixture /srv
mkdir /srv/{bin,home,job,system}
cp "$2" /srv/bin/sandtape
echo 'fixture:x:4244:4244::/srv/home:/bin/sh' >/srv/passwd
mount --bind /srv/passwd /etc/passwd

cd /srv/job
gcc -Os -static -nostdlib -fno-stack-protector -fno-asynchronous-unwind-tables -s \
    -Wl,--entry=job,-z,noseparate-code -o job "$here/job.c"
echo 'A101,120' >orders.csv
ln -s orders.csv latest.csv
echo 'no longer needed' >obsolete
echo 'EUR,1.08' >/srv/system/rates.csv
chown -R 4244:4244 /srv/{home,job}

sandtape() {
    env -i PATH=/usr/bin:/bin SANDTAPE_HOME=/srv/home/store SUDO_UID=4244 SUDO_GID=4244 \
        SUDO_USER=fixture /srv/bin/sandtape "$@"
}

# record NAME SENSOR
record() {
    echo 'from standard input' |
        sandtape run --json --sensor "$2" --label "name=$1" --read /srv/system -- ./job |
        jq -r --arg name "$1" '"\($name) \(.citation) \(.stdout | @base64)"' >>/srv/home/runs.txt
}

record ebpf ebpf
sandtape hold last --reason 'kept for good'
sandtape pack last -o /srv/home/packed.tape
sandtape trust key >/srv/home/packed.pub
sandtape events last --json |
    jq -c '[.seq, .time, .kind, .result, .pid, .path, .to, .sha256]' >/srv/home/events.jsonl
sandtape trust rotate
record ptrace ptrace
record erased ptrace
sandtape erase last orders.csv --reason 'an erasure'
record pruned ptrace
sandtape prune last --reason 'a removal'
sandtape checkpoint >/srv/home/checkpoint.txt
sandtape verify --all

cd /srv/home
[[ ! -s store/shared.db-wal ]]
rm -f store/{key.pem,catalog.db*,last,*.lock,shared.db-{shm,wal}}
cp -R --no-preserve=mode ./* "$result"
