#!/usr/bin/env bash
# Runs the Compose cluster through an outage, restarts and the loss of its leader.
source "$(dirname "$0")/common.sh"

project=postroadtest$$
export POSTROAD_BASE=$base POSTROAD_IMAGE=$project
batch=200

compose() {
    local program=(docker compose)
    docker compose version >/dev/null 2>&1 || program=(docker-compose)
    "${program[@]}" -p "$project" -f deploy/compose.yaml "$@"
}

container() { docker ps -aq -f "label=com.docker.compose.project=$project" -f "label=com.docker.compose.service=$1"; }

on() { docker exec -i "$(container "$1")" postroad "${@:2}"; }

clean_up() {
    [ $? = 0 ] || compose logs --tail 30
    compose down --volumes --timeout 5 >/dev/null 2>&1
    docker image rm "$project" >/dev/null 2>&1
}

sent=0
# Each shop sends its next numbers, in transactions to one queue and plainly to another.
send_more() {
    local shop
    for shop in shop1 shop2; do
        seq -f "$shop %g" $((sent + 1)) $((sent + batch)) | on $shop send payments@hq --lines --transactional --batch 10 >/dev/null
        seq -f "$shop %g" $((sent + 1)) $((sent + batch)) | on $shop send readings@hq --lines >/dev/null
    done
    sent=$((sent + batch))
}

is_waiting() { on "$1" outgoing list --json | grep -q '"state":"waiting"'; }

is_drained() { ! on "$1" outgoing list --json | grep -qE '"(unsent|unacknowledged)":[1-9]'; }

# The replicas that vote, can be reached and have caught up.
is_whole() { [ "$(on hq replica list --json | grep -v '"role":"learner"' | grep -c '"reachable":true,"lag":0')" = 3 ]; }

leader() { on "$1" replica list --json | grep '"role":"leader"' | grep -oP '"name":"\K[^"]*'; }

texts() { on "$1" receive "$2" --all --json | grep -oP '"text":"\K[^"]*'; }

try_compose() {
    say "starting a head office on three replicas, a router and two shops"
    compose build -q
    # An empty volume may be a lost one, and must found nothing.
    grep -q 'postroad init' <<<"$(compose run --rm -T hq 2>&1)"
    compose run --rm -T hq init --name hq
    compose up -d
    await on shop1 ping hq
    docker exec "$(container hq)" test -s /etc/ssl/certs/ca-certificates.crt
    await on shop2 ping hq
    await is_whole
    on hq queue create payments --transactional
    on hq queue create readings
    send_more

    say "cutting the network of shop1, and sending on"
    docker network disconnect "${project}_shop1" "$(container shop1)"
    send_more
    await is_waiting shop1
    on shop1 outgoing list

    local computer
    for computer in hq router shop2 shop1; do
        say "killing and restarting $computer"
        send_more
        docker restart -t 0 "$(container $computer)" >/dev/null
        await on $computer health
    done

    say "stopping the whole head office, and bringing it up again"
    compose stop hq hq-2 hq-3
    send_more
    compose up -d --no-recreate
    await is_whole

    local lost survivor=hq
    lost=$(leader hq)
    [ "$lost" != hq ] || survivor=hq-2
    say "killing the leader, $lost, while the shops send, and going on without it"
    send_more
    docker kill "$(container "$lost")" >/dev/null
    send_more
    await on $survivor health
    on $survivor replica list
    [ "$(leader $survivor)" != "$lost" ]

    say "reconnecting shop1"
    docker network connect "${project}_shop1" "$(container shop1)"
    send_more
    for computer in shop1 shop2 router; do await is_drained $computer; done

    local payments readings shop
    payments=$(texts $survivor payments)
    readings=$(texts $survivor readings)
    for shop in shop1 shop2; do
        diff <(grep "^$shop " <<<"$payments") <(seq -f "$shop %g" $sent)
        diff <(grep "^$shop " <<<"$readings" | sort -n -k 2) <(seq -f "$shop %g" $sent)
    done
    say "all $((sent * 4)) messages arrived once, the transactional ones in order"

    say "starting $lost again"
    docker start "$(container "$lost")" >/dev/null
    await is_whole
}

make_base
trap clean_up EXIT
try_compose
