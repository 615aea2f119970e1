#!/usr/bin/env bash
# Installs the packages on clean Debian machines, and sets up the cluster of docs/operations.md
# under systemd.
source "$(dirname "$0")/common.sh"

network=postroaddeb$$
machines=(hq shop1 shop2)

on() { docker exec -i -e POSTROAD_DATA=/var/lib/postroad "$network-$1" "${@:2}"; }

# Adds lines to the top of a machine's configuration.
configure() { printf '%s\n' "${@:2}" | on "$1" sed -i '1r /dev/stdin' /etc/postroad/postroad.toml; }

is_restarted() { [ "$(on "$1" systemctl show -P NRestarts postroad)" = 1 ] && on "$1" postroad health; }

clean_up() {
    local status=$? machine
    for machine in "${machines[@]}"; do
        [ $status = 0 ] || on "$machine" journalctl -u postroad -n 20 --no-pager || true
        docker rm -f "$network-$machine" >/dev/null 2>&1 || true
    done
    docker network rm $network >/dev/null
}

try_demos() {
    say "running the demo from the tarball, and from the .deb"
    docker run --rm --network none -v "$PWD/dist:/dist:ro" $base sh -ec '
        tar -C /usr/local --strip-components=1 -xf /dist/postroad-*.tar.gz
        postroad demo >/dev/null
        rm /usr/local/bin/postroad
        dpkg -i /dist/postroad_*.deb
        test -e /usr/share/man/man1/postroad.1.gz
        test -e /usr/share/bash-completion/completions/postroad
        runuser -u postroad -- /usr/bin/postroad demo'
}

# systemd needs to mount, for its own cgroups and for the unit's sandbox.
boot() {
    docker run -d --name "$network-$1" --network $network --network-alias "$1.example.com" \
        --cap-add SYS_ADMIN --cgroupns private --tmpfs /run -e container=docker -v "$PWD/dist:/dist:ro" $base \
        sh -c 'umount -R /sys/fs/cgroup && exec /lib/systemd/systemd' >/dev/null
    await on "$1" systemctl is-active multi-user.target
    on "$1" sh -c 'dpkg -i /dist/postroad_*.deb' >/dev/null
}

try_cluster() {
    local machine
    say "installing the .deb on three machines"
    for machine in "${machines[@]}"; do boot "$machine"; done
    # An empty directory may be a lost one, and must found nothing.
    if on hq systemctl start postroad 2>/dev/null; then say "the service founded a cluster" && exit 1; fi
    on hq systemctl stop postroad
    on hq test ! -e /var/lib/postroad/identity.toml
    configure hq 'name = "hq"' 'listen = "0.0.0.0:7801"' 'advertise = ["hq.example.com:7801"]'
    on hq postroad init --config /etc/postroad/postroad.toml
    # Each start returns only once the computer is ready, so nothing here waits.
    on hq systemctl enable --now postroad
    on hq postroad queue create orders --transactional
    for machine in shop1 shop2; do
        on hq postroad invite $machine --out - |
            on $machine install -o postroad -m 600 /dev/stdin /etc/postroad/$machine.invite
        configure $machine "join = \"$machine.invite\"" 'via = ["hq"]'
        on $machine systemctl enable --now postroad
        on $machine rm /etc/postroad/$machine.invite
        on $machine postroad ping hq
        on $machine postroad send orders@hq --transactional "from $machine"
        [ "$(on hq postroad receive orders --wait 30s --raw)" = "from $machine" ]
    done

    say "loading a plugin, backing up, crashing and upgrading inside the unit's sandbox"
    on hq postroad plugin load /dev/stdin --name sample --set one-in=10 <plugins/sample-reports/sample-reports.wasm
    on hq postroad send orders --transactional kept
    on hq postroad backup /var/backups/hq
    on hq systemctl kill --signal KILL postroad
    await is_restarted hq
    on hq systemctl reload postroad
    await on hq sh -c 'journalctl -u postroad | grep SIGHUP'
    is_restarted hq >/dev/null
    on shop1 sh -c 'dpkg -i /dist/postroad_*.deb' >/dev/null
    await on shop1 postroad ping hq
    on hq systemd-analyze security postroad | tail -n 1

    say "checking and restoring the head office, and purging a shop"
    on hq sh -ec 'systemctl stop postroad; postroad check; postroad backup /var/backups/stopped; systemctl start postroad'
    on hq sh -ec 'systemctl stop postroad; rm -r /var/lib/postroad/*; postroad restore /var/backups/hq; systemctl start postroad'
    [ "$(on hq postroad receive orders --raw)" = kept ]
    on shop2 dpkg --remove postroad >/dev/null
    [ "$(on shop2 systemctl is-active postroad)" = inactive ]
    on shop2 sh -c 'dpkg -i /dist/postroad_*.deb' >/dev/null
    await on shop2 postroad ping hq
    on shop2 dpkg --purge postroad >/dev/null
    on shop2 test ! -L /etc/systemd/system/multi-user.target.wants/postroad.service
    on shop2 test -e /var/lib/postroad/identity.toml
    say "all is well"
}

make_base
try_demos
docker network create --internal $network >/dev/null
trap clean_up EXIT
try_cluster
