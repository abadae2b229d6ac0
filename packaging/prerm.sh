#!/bin/sh
# Takes back what postinst did. A file that an administrator put in the link's place stays.
set -e

profile=/etc/apparmor.d/usr.bin.sandtape
if [ "$1" = remove ] && [ -L "${DPKG_ROOT-}$profile" ]; then
    if [ -z "${DPKG_ROOT-}" ] && ! ischroot && aa-enabled --quiet 2>/dev/null; then
        apparmor_parser --remove "$profile" || echo "sandtape: $profile stays loaded" >&2
    fi
    rm "${DPKG_ROOT-}$profile"
fi
