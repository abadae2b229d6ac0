#!/usr/bin/env bats
# The limits of docs/limits.md on what a cluster sends the broker.

load kubernetes
load limits

@test "of 257 strangers the oldest makes room, the rest run out of time, and a worker gets past them" {
    serve_cluster
    cap_broker
    python3 -S - "$WORKER_PORT" >strangers 3>&- <<'END' &
import select, socket, sys
peers = [socket.create_connection(("127.0.0.1", int(sys.argv[1])), timeout=50) for _ in range(257)]
print(peers[0].recv(1), len(select.select(peers[1:], [], [], 0)[0]), flush=True)
print({peer.recv(1) for peer in peers})
END
    local strangers=$!
    eventually test -s strangers
    same "$(result "$(submit 'echo ran')" .stdout)" ran
    wait "$strangers"
    same "$(<strangers)" $'b\'\' 0\n{b\'\'}'
}

@test "a reply of the API server" {
    serve_cluster
    cap 1024 30
    cap_broker
    refusals "[403, $((128 << 20)), {}]"
    same "$(ending "$(submit true)")" 'failed: the cluster refused its Job (HTTP 403)'
    refusals "[403, $(((128 << 20) + 1)), {}]"
    same "$(result "$(submit 'echo ran')" .stdout)" ran
    grep -q 'too large' log
}
