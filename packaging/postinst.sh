#!/bin/sh
# AppArmor 4 can restrict user namespaces, and needs the profile. Older ones cannot parse it.
set -e

profile=/etc/apparmor.d/usr.bin.sandtape
if [ -f "${DPKG_ROOT-}/etc/apparmor.d/abi/4.0" ]; then
    [ -e "${DPKG_ROOT-}$profile" ] || ln -sf /usr/share/sandtape/apparmor-profile "${DPKG_ROOT-}$profile"
    if [ -z "${DPKG_ROOT-}" ] && ! ischroot && aa-enabled --quiet 2>/dev/null; then
        apparmor_parser --replace "$profile" ||
            echo "sandtape: AppArmor refused $profile; run 'sandtape doctor'" >&2
    fi
fi
