#!/bin/sh
# The last step inside an image, for `make image` and the Dockerfile alike.
set -eu

echo 'sandtape:x:7411:7411::/home/sandtape:/usr/sbin/nologin' >>/etc/passwd
echo 'sandtape:x:7411:' >>/etc/group
install -d -o 7411 -g 7411 -m 700 /home/sandtape /var/lib/sandtape

# A worker's container may be privileged. Its user has no capability, and must find no way to one.
find / -xdev -type f -perm /6000 -exec chmod ug-s {} +
