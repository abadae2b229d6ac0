#!/bin/bash
# usage: corpus.sh TIMES [JOB...]
# Records and packs the jobs of jobs.txt, removes their servers, workspace and store, and replays
# each from its tape alone. It fails unless each job without threads reproduces every time, and each
# reports a changed byte. With KEEP=FOLDER, the tapes stay there.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
times=$1
shift
only=" $* "
export PATH=/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin LC_ALL=C.UTF-8
unset SUDO_UID SUDO_GID SUDO_USER
# shellcheck source=tests/lab/lab.bash
. "$here/../lab/lab.bash"

scratch=$(mktemp -d)
trap '[[ ! ${LAB_PID-} ]] || lab_stop; rm -rf "$scratch"' EXIT
tapes=${KEEP:-$scratch}
export HOME=$scratch/home
mkdir -p "$HOME" "$tapes"

# each_job FUNCTION: calls it with name, threads, title and command set.
each_job() {
    local name threads title command
    while IFS='|' read -r -u 4 name threads title command; do
        name=${name// /} threads=${threads// /}
        [[ $name == '#'* || ($only != '  ' && $only != *" $name "*) ]] || "$1"
    done 4<"$here/jobs.txt"
}

publish_package() {
    local info=greeting-1.0.dist-info
    mkdir -p "$LAB/www/simple/greeting" "$scratch/wheel/$info"
    (
        cd "$scratch/wheel"
        echo 'print("hello")' >greeting.py
        printf 'Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n' >$info/METADATA
        printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >$info/WHEEL
        printf '%s,,\n' greeting.py $info/{METADATA,WHEEL,RECORD} >$info/RECORD
        python3 -m zipfile -c "$LAB/www/simple/greeting/greeting-1.0-py3-none-any.whl" ./*
    )
}

prepare() {
    [[ $command != *./static* || -e static ]] || gcc -O1 -static -pthread -o static static.c
    [[ $command != *./gopher* ]] || go build -o gopher gopher.go
    if [[ $name == *-https || $name == pip-* ]] && [[ ! ${LAB_PID-} ]]; then
        lab_start "$scratch/lab"
        publish_package
    fi
}

# Gives the run's ID. Each job reads `seed` first, so that there is a byte to change.
record() {
    local run=("$SANDTAPE" run --json --sensor "${TEST_SENSOR:-auto}" --timeout 5m)
    if [[ $name == *-https || $name == pip-* ]]; then
        run=(in_lab "${run[@]}" --ca "$LAB/ca.pem" --allow web.test:443 --allow api.test:443)
    fi
    { seq 1000 | "${run[@]}" -- sh -c "read -r _ <seed;$command" || true; } | jq -r .id
}

status_of() {
    "$SANDTAPE" show "$1" --json | jq -r '.exit_code // "signal"'
}

record_job() {
    local id expected=0
    prepare
    [[ $name != flaky ]] || expected=1
    [[ $name != segfault ]] || expected=139
    id=$(record)
    for _ in {1..60}; do
        [[ $name == flaky && $(status_of "$id") == 0 ]] || break
        id=$(record)
    done
    if [[ $(status_of "$id") != "$expected" ]]; then
        echo "The job $name did not run as it should:" >&2
        "$SANDTAPE" output "$id" --stderr >&2
        return 1
    fi
    "$SANDTAPE" pack "$id" --force -o "$tapes/$name.tape" >/dev/null
}

rerun_job() {
    "$SANDTAPE" compare "$tapes/$name.tape" "$(record)" --json |
        jq -r '.counts | if .output + .files + .exit > 0 then "differs" else "same" end' \
            >"$scratch/$name.rerun"
}

replay_job() {
    local counts reproduced diverged inconclusive changed=missed
    counts=$("$SANDTAPE" replay "$tapes/$name.tape" --repeat "$times" --json || true)
    read -r reproduced diverged inconclusive < <(jq -r '.counts | join(" ")' <<<"$counts")
    "$SANDTAPE" replay "$tapes/$name.tape" --with seed=<(echo 2) --json >"$scratch/changed" || true
    jq -e '.verdict == "diverged" and .first_difference.subject == "seed"' "$scratch/changed" \
        >/dev/null && changed=reported
    echo "|$title| $threads | $(<"$scratch/$name.rerun") | $reproduced | $diverged |" \
        "$inconclusive | $changed |"
    if [[ $changed != reported || ($threads != threads && $reproduced != "$times") ]]; then
        jq -c '{first_difference, cause, reasons}' <<<"$counts" >&2
        failed+=("$name")
    fi
    rm -rf "$SANDTAPE_HOME"
}

cp -r "$here/files" "$scratch/work"
cd "$scratch/work"
echo 1 >seed
export SANDTAPE_HOME=$scratch/recorded
each_job record_job
each_job rerun_job

[[ ! ${LAB_PID-} ]] || lab_stop
LAB_PID=
cd /
rm -rf "$scratch/work" "$scratch/recorded"
export SANDTAPE_HOME=$scratch/replayed
failed=()
echo '| Job | Threads | A plain rerun | Reproduced | Diverged | Inconclusive | One byte changed |'
echo '|---|---|---|--:|--:|--:|---|'
each_job replay_job
((${#failed[@]} == 0)) || echo "Not reproduced every time: ${failed[*]}" >&2
((${#failed[@]} == 0))
