#!/bin/bash
# usage: lab.sh FOLDER
# A small internet in namespaces of its own, with no way out. It runs until it is killed, and makes
# FOLDER/ready once its servers listen. servers.py lists the names and ports.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
lab=$1
export PATH=/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin

if [[ ${2-} != inside ]]; then
    as_user=()
    ((EUID == 0)) || as_user=(--map-current-user --keep-caps)
    exec unshare "${as_user[@]}" --net --mount --pid --fork --kill-child "$0" "$lab" inside
fi

mkdir -p "$lab/www"
cd "$lab"
ip link set lo up
for address in 203.0.113.10 203.0.113.20 203.0.113.30 203.0.113.53; do
    ip address add "$address/32" dev lo
done
ip address add 2001:db8::20/128 dev lo nodad
echo 'nameserver 203.0.113.53' >resolv.conf
mount --bind resolv.conf /etc/resolv.conf

# certificate FILE SUBJECT [OPTION...]
certificate() {
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 \
        -keyout "$1.key" -out "$1.pem" -subj "/CN=$2" "${@:3}" 2>/dev/null
}
certificate ca 'Lab authority'
certificate server 'Lab server' -CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE \
    -addext "subjectAltName=DNS:web.test,DNS:other.test,DNS:*.cdn.test,DNS:api.test,\
DNS:echo.test,DNS:proxied.test,IP:203.0.113.10,IP:2001:db8::20"

echo hello >www/hello
cat >nginx.conf <<CONF
daemon off;
master_process off;
pid nginx.pid;
events { worker_connections 2048; }
http {
    log_format brief '\$host \$request';
    access_log nginx.log brief;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    uwsgi_temp_path temp; scgi_temp_path temp;
    types { text/html html; application/json json; }
    keepalive_requests 100000;
    sendfile on;
    server {
        listen 203.0.113.10:80 backlog=1024;
        listen 203.0.113.10:443 ssl http2 backlog=1024;
        listen 203.0.113.10:8080;
        listen 203.0.113.10:8443 ssl;
        ssl_certificate server.pem;
        ssl_certificate_key server.key;
        ssl_protocols TLSv1.2 TLSv1.3;
        root www;
        autoindex on;
        gzip on;
        gzip_types *;
    }
}
CONF
nginx -p "$lab" -c nginx.conf -e nginx-errors.log &
exec python3 "$here/servers.py"
