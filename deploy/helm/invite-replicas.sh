#!/usr/bin/env bash
# Makes every pod of a release a replica, and leaves an invite for each in the Secret RELEASE-invites.
# It can be run again at any time. The invites are never printed, and are in no file or argument.
set -euo pipefail
shopt -s inherit_errexit

say() { echo "invite-replicas: $*" >&2; }

if ! [[ ${1:-} =~ ^[a-z].*-[0-9]$ ]]; then
    say "give the pod in which the computer began, and any flags for kubectl, like: hq-0 -n postroad"
    exit 2
fi
first=$1 release=${1%-*} flags=("${@:2}")
command -v jq >/dev/null || { say "this needs jq; install it" && exit 1; }

kube() { kubectl "${flags[@]}" "$@"; }

postroad() { kube exec "$first" -- postroad "$@"; }

replicas() { postroad replica list --json | jq -rs "$1"; }

# Pods see a changed Secret only after a minute or so, and a large store takes time to copy.
await() {
    local deadline=$((SECONDS + 600))
    say "waiting until $1"
    until "${@:2}" >/dev/null 2>&1; do
        [ $SECONDS -lt $deadline ] || { say "gave up; read the pods' logs, and run this again" && exit 1; }
        sleep 1
    done
}

all_vote() { [ "$(replicas 'map(select(.reachable and (.role == "leader" or .role == "follower"))) | length')" -ge "$count" ]; }

# The first replica has its computer's name, and the others have their pods'.
name_of() { if [ "$1" = "$first" ]; then echo "$first_name"; else echo "$1"; fi; }

invite() {
    local text
    text=$(postroad replica invite "$(name_of "$1")" --out -)
    jq -Rs --arg pod "$1" '{data: {($pod): @base64}}' <<<"$text" |
        kube patch secret "$release-invites" --type merge --patch-file /dev/stdin >/dev/null
}

count=$(kube get statefulset "$release" -o 'jsonpath={.spec.replicas}')
mapfile -t pods < <(seq -f "$release-%g" 0 $((count - 1)))
await "the computer runs in $first" postroad replica list
first_name=$(replicas '.[] | select(.here) | .name')
members=$(replicas '.[].name')
names=$(for pod in "${pods[@]}"; do name_of "$pod"; done)
if stranger=$(grep -vxF "$names" <<<"$members"); then
    say "no pod is known for the replica ${stranger//$'\n'/, }; give the pod whose replica has the computer's name, or remove that replica"
    exit 1
fi

secret=$(kube get secret "$release-invites" --ignore-not-found -o name)
[ -n "$secret" ] || kube create secret generic "$release-invites" >/dev/null
for pod in "${pods[@]}"; do
    [ "$pod" = "$first" ] || invite "$pod"
done
await "all $count replicas vote" all_vote

# An invite has the addresses of the moment. With these, any pod can come back through any other.
for pod in "${pods[@]}"; do invite "$pod"; done
postroad replica list
