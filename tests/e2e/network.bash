# For tests of the gateway: one lab (tests/lab/) for each file, and its logs emptied for each test.

load common
load ../lab/lab

setup_file() {
    lab_start "$BATS_FILE_TMPDIR/lab"
}

teardown_file() {
    lab_stop
}

setup() {
    common_setup
    export HOME=$BATS_TEST_TMPDIR/home
    mkdir "$HOME"
    cp "$ROOT/tests/lab/client.py" .
    truncate -s 0 "$LAB"/{dns,nginx,origin,proxy,count}.log
}

# online [NAME=VALUE...] [FLAGS] -- COMMAND...: records in the lab, trusting its authority.
online() {
    local variables=()
    while [[ $1 == [A-Za-z]*=* ]]; do
        variables+=("$1")
        shift
    done
    in_lab "${variables[@]}" "$SANDTAPE" run --quiet --sensor "$TEST_SENSOR" --timeout 120 \
        --ca "$LAB/ca.pem" "$@"
}

# online_python [NAME=VALUE...] [FLAGS] <PROGRAM: with all of client.py in scope.
online_python() {
    { echo 'from client import *' && cat; } >job.py
    online "$@" -- python3 -B job.py </dev/null
}

# policy LINE...: writes policy.ini.
policy() {
    printf '%s\n' "$@" >policy.ini
}

# part NAME [EXCHANGE]: the stored bytes of a part of an HTTP exchange of the last run.
part() {
    "$SANDTAPE" http last "${2:-1}" --part "$1"
}
