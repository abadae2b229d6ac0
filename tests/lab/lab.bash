# Starts, enters and stops the lab of lab.sh. LAB is its folder: www/, ca.pem and the servers' logs.

lab_start() {
    export LAB=$1 LAB_PID
    mkdir -p "$LAB"
    "$(dirname "${BASH_SOURCE[0]}")/lab.sh" "$LAB" >"$LAB/lab.log" 2>&1 </dev/null 3>&- &
    LAB_PID=$!
    disown "$LAB_PID"
    local deadline=$((SECONDS + 60))
    until [[ -e $LAB/ready ]]; do
        if ((SECONDS > deadline)) || ! kill -0 "$LAB_PID" 2>/dev/null; then
            cat "$LAB/lab.log" >&2
            return 1
        fi
        sleep 0.02
    done
}

lab_stop() {
    kill -KILL "$LAB_PID"
}

# in_lab [NAME=VALUE...] COMMAND...: with none of the caller's proxy, registry or trust settings.
in_lab() {
    local as_user=() kept=() name
    ((EUID == 0)) || as_user=(--user --preserve-credentials)
    for name in PATH HOME LC_ALL SANDTAPE_HOME ASAN_OPTIONS UBSAN_OPTIONS LSAN_OPTIONS; do
        [[ -v $name ]] && kept+=("$name=${!name}")
    done
    nsenter --target "$LAB_PID" "${as_user[@]}" --net --mount env -i -C "$PWD" "${kept[@]}" "$@"
}
