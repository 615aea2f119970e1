# shellcheck shell=bash
# Shared by the tests of what `make package` built. They need Docker and root, and pull no image.
set -euo pipefail
cd "$(dirname "$0")/../.."

base=postroad-test-debian:12

say() { echo "$(basename "$0" .sh): $*"; }

await() {
    local deadline=$((SECONDS + 90))
    until "$@" >/dev/null 2>&1; do
        [ $SECONDS -lt $deadline ] || { say "gave up waiting for: $*" && exit 1; }
        sleep 0.5
    done
}

make_base() {
    docker image inspect $base >/dev/null 2>&1 && return
    say "making a Debian 12 base image with debootstrap"
    local root
    root=$(mktemp -d)
    debootstrap --variant=minbase --include=systemd bookworm "$root" >/dev/null
    chmod 755 "$root"
    tar -C "$root" -c . | docker import - $base >/dev/null
    rm -rf "$root"
}
