#!/usr/bin/env bats
# What a job can and cannot reach, and what the tape says of it.
# sensors: both

load network

@test "without --allow, a look-up fails at once and is recorded" {
    in_lab getent hosts web.test
    truncate -s 0 "$LAB/dns.log"
    run -6 online -- curl -s --max-time 60 https://web.test/hello
    same "$(events 'select(.type == "A") | [.host, .verdict, .rule, .result]' --kind net.dns)" \
        '["web.test","denied","default deny","EACCES"]'
    same "$(events .pid --kind net.dns | sort -u)" "$(events .pid --kind process.exec)"
    same "$(cat "$LAB/dns.log")" ""
}

@test "the summary gives the flag that would allow a name, a port and an address" {
    run in_lab "$SANDTAPE" run --sensor "$TEST_SENSOR" --allow web.test:443 -- \
        curl -s http://other.test/ http://web.test:8080/ http://203.0.113.20:8000/
    contains "$output" "--allow other.test"
    contains "$output" "--allow web.test:8080"
    contains "$output" "--allow 203.0.113.20:8000"
    same "$(cat "$LAB/dns.log" "$LAB/nginx.log" "$LAB/origin.log")" ""
}

@test "curl, fetch, urllib and a bare socket get the same verdicts, with no proxy variables" {
    cat >job.sh <<'JOB'
env | grep -i _proxy
for host in web.test other.test; do
    curl -s "https://$host/hello" || echo refused
    node -e "fetch('https://$host/hello').then(r => r.text()).then(
        t => console.log(t.trim()), () => console.log('refused'))"
    python3 -c "import urllib.request as u; print(u.urlopen('https://$host/hello').read().decode().strip())" \
        2>/dev/null || echo refused
    bash -c "exec 3<>/dev/tcp/$host/80; printf 'GET /hello HTTP/1.0\r\n\r\n' >&3; tail -1 <&3" \
        2>/dev/null || echo refused
done
JOB
    run -0 online --allow web.test -- sh job.sh
    same "$(echo "$output" | xargs)" "hello hello hello hello refused refused refused refused"
    same "$(events '[.method, .url, .status, .verdict, .rule, .address] | join(" ")' --kind net.http | uniq -c | xargs)" \
        "3 GET https://web.test/hello 200 allowed allow web.test 203.0.113.10 1 GET http://web.test/hello 200 allowed allow web.test 203.0.113.10"
    same "$(events 'select(.verdict == "denied") | .process' --kind net.dns | sort -u | wc -l)" 4
    same "$(events '.process // empty' --kind net.http | sort -u | wc -l)" 4
    same "$(sort -u "$LAB/dns.log")" web.test
}

@test "names, suffixes, addresses and ranges are allowed with and without ports" {
    run -0 online_python --allow web.test:8080 --allow '*.cdn.test' --allow 203.0.113.20:7000-7001 \
        --allow 203.0.113.28/30 --allow '[2001:db8::20]:8000' <<'JOB'
for target in [("web.test", 8080), ("WEB.test.", 8080), ("web.test", 80), ("a.b.cdn.test", 8443),
               ("cdn.test", 80), ("203.0.113.10", 8080), ("203.0.113.20", 7001),
               ("203.0.113.20", 7002), ("203.0.113.30", 3128), ("2001:db8::20", 8000),
               ("2001:db8::20", 80), ("::ffff:203.0.113.20", 7000)]:
    print(attempt(*target))
JOB
    same "$(echo "$output" | xargs)" \
        "ok ok ENETUNREACH ok unknown ENETUNREACH ok ENETUNREACH ok ok ENETUNREACH ok"
    same "$(events 'select(.protocol == "tcp") | "\(.host // .address) \(.port) \(.verdict) \(.result) \(.rule)"' \
        --kind net.connect | sort)" "\
2001:db8::20 80 denied ENETUNREACH default deny
2001:db8::20 8000 allowed ok allow [2001:db8::20]:8000
203.0.113.10 8080 denied ENETUNREACH default deny
203.0.113.20 7000 allowed ok allow 203.0.113.20:7000-7001
203.0.113.20 7001 allowed ok allow 203.0.113.20:7000-7001
203.0.113.20 7002 denied ENETUNREACH default deny
203.0.113.30 3128 allowed ok allow 203.0.113.28/30
a.b.cdn.test 8443 allowed ok allow *.cdn.test
web.test 80 denied ENETUNREACH default deny
web.test 8080 allowed ok allow web.test:8080
web.test 8080 allowed ok allow web.test:8080"
}

@test "a deny rule wins over an allow rule" {
    policy '[network]' 'allow = *.test, 203.0.113.0/24' 'deny = other.test, web.test:80, 203.0.113.20'
    run -0 online_python --policy policy.ini <<'JOB'
for target in [("web.test", 443), ("web.test", 80), ("other.test", 443), ("203.0.113.20", 80)]:
    print(attempt(*target))
print(talk("api.test", 7001, b"").decode())
JOB
    same "$(echo "$output" | xargs)" "ok ENETUNREACH unknown ENETUNREACH <reset>"
    same "$(events 'select(.verdict == "denied" and .type != "AAAA") | .rule' --kind net | sort | uniq -c | xargs)" \
        "2 deny 203.0.113.20 1 deny other.test 1 deny web.test:80"
}

@test "UDP does not leave, even for an allowed host" {
    run -0 online_python --allow 203.0.113.53 <<'JOB'
try:
    socket.socket(type=socket.SOCK_DGRAM).sendto(bytes(12) + b"\1x\0\0\1\0\1", ("203.0.113.53", 53))
except OSError as error:
    print(errno.errorcode[error.errno])
JOB
    same "$output" ENETUNREACH
    same "$(events '[.address, .verdict, .rule]' --kind net.datagram)" \
        '["203.0.113.53","denied","only TCP can leave"]'
    same "$(cat "$LAB/dns.log")" ""
}

@test "a name that leads to loopback is refused unless that is allowed too" {
    run ! online --allow inner.test -- curl -s http://inner.test:8000/echo
    same "$(events 'select(.protocol == "tcp") | [.host, .address, .verdict, .rule]' --kind net.connect)" \
        '["inner.test","127.0.0.1","denied","private address"]'
    same "$(cat "$LAB/origin.log")" ""

    online --allow inner.test --allow 127.0.0.1 -- curl -sf http://inner.test:8000/echo
    policy '[network]' 'allow = inner.test' 'private = 127.0.0.1:8000'
    run -7 online --policy policy.ini -- \
        sh -c 'curl -sf http://inner.test:8000/echo && curl -s http://127.0.0.1:8000/echo'
    same "$(wc -l <"$LAB/origin.log")" 2
}

@test "the job serves on any port of its own loopback, while it talks to that port outside" {
    run -0 online_python --allow web.test <<'JOB'
outside = connect("web.test", 80)
for address, port in [("127.0.0.1", 53), ("127.0.0.1", 443), ("127.0.0.1", 1023), ("", 80)]:
    with socket.create_server((address, port)) as server, connect("localhost", port) as peer:
        server.accept()[0].sendall(b"own")
        print(drain(peer).decode())
        print(statuses(talk("web.test", 80, b"GET /hello HTTP/1.0\r\n\r\n")))
JOB
    same "$(echo "$output" | xargs)" "own 200 own 200 own 200 own 200"
    same "$(events 'select(.address == "127.0.0.1" and .protocol == "tcp") | "\(.port) \(.verdict)"' \
        --kind net.connect | xargs)" "53 local 443 local 1023 local 80 local"
}

@test "the host's loopback is reached only on a port that a rule names" {
    run -7 online --allow localhost --allow '*:8000' --allow 0.0.0.0/0:8000 -- \
        curl -s http://localhost:8000/echo
    for rule in localhost:8000 127.0.0.1:8000; do
        online --allow "$rule" -- curl -sf http://localhost:8000/echo http://127.0.0.1:8000/echo
        same "$(events .rule --kind net.http | xargs)" "allow $rule allow $rule"
    done
}

@test "other TCP is relayed and counted, whoever speaks or closes first" {
    run -0 online_python --allow api.test <<'JOB'
with connect("api.test", 7000) as peer:
    peer.sendall(bytes(3_000_000))
    peer.shutdown(socket.SHUT_WR)
    print(drain(peer))
with connect("api.test", 7001) as peer:
    print(peer.recv(99))
for word in b"ping", b"GET":
    with connect("api.test", 7002) as peer:
        peer.sendall(word)
        print(peer.recv(99))
with connect("api.test", 7443, tls=True) as peer:
    peer.sendall(b"\0sealed")
    print(peer.recv(99))
JOB
    same "$output" "b'3000000\n'
b'220 ready\n'
b'ping'
b'GET'
b'\x00sealed'"
    same "$(events '"\(.port) \(.bytes_sent) \(.bytes_received) \(.result)"' --kind net.close | sort | xargs)" \
        "7000 3000000 8 ok 7001 0 10 ok 7002 3 3 ok 7002 4 4 ok 7443 7 7 ok"
}

@test "what a job sends just before it exits still arrives" {
    online --allow api.test -- bash -c 'head -c 500000 /dev/zero >/dev/tcp/api.test/7000'
    eventually grep -qx 500000 "$LAB/count.log"
    same "$(events .bytes_sent --kind net.close)" 500000
}

@test "a connection's result is how it ended up" {
    run ! online --allow '*.test' -- curl -s http://api.test:9/ http://missing.test/
    same "$(events 'select(.protocol == "tcp") | [.host, .verdict, .result]' --kind net.connect)" \
        '["api.test","allowed","ECONNREFUSED"]
["missing.test","allowed","EHOSTUNREACH"]'
}

@test "a server's certificate is verified, against an extra authority if one is given" {
    run -35 in_lab "$SANDTAPE" run --sensor "$TEST_SENSOR" --allow web.test -- \
        curl -sk https://web.test/hello
    contains "$(events 'select(.result == "EKEYREJECTED") | .reason' --kind net.connect)" \
        "the certificate of web.test is not trusted"
    run -35 online --allow wrong.test -- curl -sk https://wrong.test/hello
    contains "$(events .reason --kind net.connect)" "hostname mismatch"
    same "$(cat "$LAB/nginx.log")" ""

    run -0 online --allow 203.0.113.10 --allow 2001:db8::20 -- \
        curl -sSf https://203.0.113.10/hello 'https://[2001:db8::20]/echo'
    run -125 online --allow web.test --ca client.py -- true
    contains "$output" "holds no PEM certificate"
}

@test "SNI must agree with the allowed name" {
    policy '[network]' 'allow = web.test, 203.0.113.10:443' '[host web.test:8443]' 'tls = passthrough'
    run -0 online_python --policy policy.ini <<'JOB'
for host, port, name in [("web.test", 443, "other.test"), ("web.test", 8443, "other.test"),
                         ("203.0.113.10", 443, "other.test"), ("203.0.113.10", 443, "web.test")]:
    try:
        print(connect(host, port, tls=True, name=name) and "ok")
    except ssl.SSLError as error:
        print(error.reason)
JOB
    same "$(echo "$output" | uniq -c | xargs)" "3 TLSV1_UNRECOGNIZED_NAME 1 ok"
    same "$(events 'select(.verdict == "denied" and .protocol == "tcp") | .rule' --kind net.connect | uniq -c | xargs)" \
        "3 SNI mismatch"
}

@test "passed-through TLS shows the real certificate, carries HTTP/2 and is only counted" {
    policy '[network]' 'allow = web.test' '[host web.test]' 'tls = passthrough'
    run -0 online --policy policy.ini -- curl -sv -w '%{http_version}' https://web.test/hello
    contains "$output" "issuer: CN=Lab authority"
    contains "$output" $'hello\n'
    same "${lines[-1]}" 2
    same "$(events .url --kind net.http)" ""
    same "$(events '.bytes_sent > 0 and .bytes_received > 0' --kind net.close)" true
}

@test "the caller's proxy is used, and the job learns nothing of it" {
    local proxy=http://user:p%40ss@proxy.test:3128
    run -0 online HTTPS_PROXY=$proxy http_proxy=$proxy NO_PROXY=.cdn.test --allow '*.test' -- \
        sh -c 'env | grep -i proxy; curl -sS https://proxied.test/hello http://proxied.test/hello https://a.cdn.test/hello'
    same "$(echo "$output" | xargs)" "hello hello hello"
    same "$(cat "$LAB/proxy.log")" $'CONNECT proxied.test:443\nGET http://proxied.test/hello'
    lacks "$(part request_head 2)" Proxy-Authorization
    run -0 online http_proxy=$proxy --allow '*.test' -- curl -sS -X TRACE -H 'Max-Forwards: 0' http://proxied.test/
    contains "$output" "(no TRACE)"

    run ! online HTTPS_PROXY=proxy.test:3128 --allow '*.test' -- \
        curl -s https://proxied.test/ http://inner.test:8000/
    contains "$(events .reason --kind net.connect)" "407 Proxy Authentication Required"
    contains "$(events .rule --kind net.connect)" "private address"

    run -125 online HTTPS_PROXY=socks5://user:hunter2@proxy.test --allow web.test -- true
    contains "$output" "HTTPS_PROXY is not http://"
    lacks "$output" hunter2
}

@test "the upload budget counts all connections together" {
    head -c 60000 /dev/zero >data
    run -0 online --allow api.test --upload-budget 100K -- sh -c '
        for try in 1 2; do curl -so /dev/null -w "%{http_code}\n" -T data https://api.test/echo; done
        bash -c "cat data >/dev/tcp/api.test/7000"; true'
    same "${lines[0]} ${lines[1]}" "200 403"
    same "$(events '[.limit, .value]' --kind limit.hit)" '["upload-budget",102400]'
    same "$(events . --kind net.close | jq -s 'map(.bytes_sent) | add <= 102400')" true
    same "$(events 'select(.verdict == "denied") | .rule' --kind net | uniq -c | xargs)" "2 upload budget"
}

@test "malformed DNS, TLS and HTTP neither crash nor stall the gateway" {
    run -0 online_python --allow web.test <<'JOB'
import random
chance = random.Random(5)

def damaged(data):
    data = bytearray(data)
    for _ in range(chance.randint(1, 4)):
        at = chance.randrange(len(data))
        data[at:at + chance.randint(0, 3)] = chance.randbytes(chance.randint(0, 3))
    return bytes(data[:chance.choice([len(data), chance.randrange(len(data))])])

outgoing = ssl.MemoryBIO()
try:
    ssl.create_default_context().wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname="web.test").do_handshake()
except ssl.SSLWantReadError:
    hello = outgoing.read()
request = b"POST /hello HTTP/1.1\r\nHost: web.test\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n"
query = b"\0\1\1\0\0\1\0\0\0\0\0\0\3web\4test\0\0\1\0\1"

stalled = [connect("web.test", 443) for _ in range(3)]
for peer, start in zip(stalled, [b"", hello[:50], request[:30]]):
    peer.sendall(start)
resolver = socket.socket(type=socket.SOCK_DGRAM)
resolver.connect((open("/etc/resolv.conf").read().split()[1], 53))
for packet in [b"", query[:12] + b"\xc0\x0c\0\1\0\1", bytes(9000)] + [damaged(query) for _ in range(150)]:
    resolver.send(packet)
samples = [damaged(sample) for sample in [hello, request] * 75]
for sample in samples + [b"GET / HTTP/1.1\r\nX: " + b"x" * 200000, b"\x16\3\1\0\1\1" * 9000]:
    try:
        with connect("web.test", 443) as peer:
            peer.sendall(sample)
            peer.shutdown(socket.SHUT_WR)
            drain(peer)
    except OSError as error:
        assert not isinstance(error, TimeoutError), sample
print(statuses(talk("web.test", 443, b"GET /hello HTTP/1.0\r\n\r\n", tls=True)))
JOB
    same "$output" 200
    local rules
    rules=$(events .rule --kind net | sort -u)
    for protocol in DNS TLS HTTP; do
        contains "$rules" "malformed $protocol"
    done
    same "$(events 'select(.protocol == "tcp") | .connection' --kind net.connect | sort -u | wc -l)" 156
    sandtape verify last
}
