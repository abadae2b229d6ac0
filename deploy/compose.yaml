# The broker and its jobs on one machine, at 127.0.0.1:7411.
name: sandtape

services:
  broker:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    # The broker speaks plain HTTP only on loopback, so it uses the host's. Jobs have their own.
    network_mode: host
    init: true
    restart: unless-stopped
    stop_grace_period: 90s
    read_only: true
    cap_drop: [ALL]
    # Each job's sandbox needs user namespaces, mounts, and a /proc that nothing covers.
    security_opt:
      - no-new-privileges=true
      - seccomp=unconfined
      - apparmor=unconfined
      - systempaths=unconfined
    volumes:
      - store:/var/lib/sandtape
      - scratch:/var/tmp

volumes:
  store:
  scratch:
