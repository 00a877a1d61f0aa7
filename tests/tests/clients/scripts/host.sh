#!/usr/bin/env bash
# host.sh FOLDER UNPACKED DAEMON... runs in new user, mount and PID namespaces. It makes them a host whose /etc is
# FOLDER/etc and where the unpacked packages look installed, creates FOLDER/ready, and becomes the daemon.
set -euo pipefail
folder=$1 unpacked=$2
shift 2

if (($$ != 1)); then
    echo "host.sh hides /etc, so it runs only as the first process of its own namespaces" >&2
    exit 1
fi

if [[ -d $unpacked/usr ]]; then
    mount --no-mtab -t overlay overlay -o "lowerdir=$unpacked/usr:/usr" /usr
fi
for private in /run /var/lib /var/log; do
    mount --no-mtab -t tmpfs -o mode=755 tmpfs "$private"
done
mkdir -p /run/nslcd /var/log/sssd /var/lib/sss/{db,mc,pubconf,pipes/private}
mount --no-mtab --bind "$folder/etc" /etc

touch "$folder/ready"
exec "$@"
