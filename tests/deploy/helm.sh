#!/usr/bin/env bash
# Installs the Helm chart in a real API server, and runs the pods that result as Docker containers.
source "$(dirname "$0")/common.sh"
source tests/deploy/helm_api.sh

chart=deploy/helm/postroad
image=postroadhelm$$
domain=office.svc.cluster.local
work=$(mktemp -d)
export PATH=${XDG_CACHE_HOME:-$HOME/.cache}/postroad/kubernetes/bin:$PATH
export KUBECONFIG=$work/kubeconfig KUBECACHEDIR=$work/cache HELM_CACHE_HOME=$work/cache
export POD_NETWORK=$image POD_VOLUMES=$work/volumes
# Nothing of the user's own cluster may apply.
unset "${!HELM_KUBE@}" HELM_NAMESPACE HELM_DRIVER
plain=(--set "image=$image" --set http.allowPlain=true)

clean_up() {
    local status=$? container
    set +e
    [ -z "${inviting:-}" ] || kill "$inviting" 2>/dev/null
    for container in $(docker ps -a --format '{{.Names}}' -f "label=$POD_NETWORK"); do
        [ $status = 0 ] || { say "$container:" && docker logs --tail 30 "$container"; }
        docker rm -fv "$container" >/dev/null
    done
    [ $status = 0 ] || tail -n 5 "$work"/*.log
    stop_control_plane
    docker network rm "$POD_NETWORK" >/dev/null 2>&1
    docker image rm "$image" >/dev/null 2>&1
    rm -rf "$work"
}

# With no kubelet, `exec` goes to Docker.
kubectl() {
    if [ "$1" = exec ]; then docker exec -i "$POD_NETWORK-$2" "${@:4}"; else command kubectl "$@"; fi
}
export -f kubectl

pod() { tests/deploy/helm_pod.py "$@"; }

on() { kubectl exec "$1" -- postroad "${@:2}"; }

answers() { [ "$(pod probe "$1" "$2")" = "$3" ]; }

has_logged() { grep -q "$2" <<<"$(docker logs "$POD_NETWORK-$1" 2>&1)"; }

refuses() {
    local output
    if output=$("${@:2}" 2>&1) || ! grep -q "$1" <<<"$output"; then
        say "expected a refusal with '$1' from ${*:2}, and got: $output"
        exit 1
    fi
}

start() {
    local name
    for name; do
        await kubectl get pod "$name"
        pod start "$name"
    done
}

# Kills a pod. The StatefulSet makes another, which runs at `start`.
lose() {
    docker rm -fv "$POD_NETWORK-$1" >/dev/null
    kubectl delete pod "$1"
}

lose_with_volume() {
    kubectl delete pvc "data-$1" --wait=false
    lose "$1"
    await has_claim "$1"
}

has_claim() { kubectl get pvc "data-$1" -o json | jq -e '.metadata.deletionTimestamp == null'; }

is_whole() { on "$1" replica list --json | jq -es 'length == 3 and all(.role != "learner" and .reachable and .lag == 0)'; }

await_whole() {
    local name
    for name in hq-0 hq-1 hq-2; do await answers $name readiness 200; done
    await is_whole hq-0
}

leader() { on "$1" replica list --json | jq -r 'select(.role == "leader") | .address | split(".")[0]'; }

# It keeps the mounted Secret of each pod up to date meanwhile, as a kubelet does.
invite_replicas() {
    local name
    deploy/helm/invite-replicas.sh "$1" </dev/null &
    inviting=$!
    while kill -0 $inviting 2>/dev/null; do
        for name; do pod mount "$name"; done
        sleep 2
    done
    wait $inviting
    inviting=
}

sent=0
send_more() {
    seq $((sent + 1)) $((sent + 100)) | on "$1" send orders@hq --lines --transactional --batch 10 --idempotency-key "from-$sent" >/dev/null
    sent=$((sent + 100))
}

has_all() { diff <(on "$1" peek orders --all --json | jq -r .text) <(seq $sent); }

try_values() {
    say "linting the chart, and giving it wrong values"
    helm lint --strict $chart "${plain[@]}"
    refuses 'image is not set' helm template hq $chart --set http.allowPlain=true
    refuses 'either http.tlsSecret' helm template hq $chart --set "image=$image"
    refuses 'begin it with a letter' helm template 1hq $chart "${plain[@]}"
    local wrong
    for wrong in replicas=2 replcas=3 udp.address=hq:7801 settings.init=true settings.otlp_header=a 'held={hq-3}'; do
        refuses "${wrong%%[.=]*}" helm template hq $chart "${plain[@]}" --set "$wrong"
    done
}

try_install() {
    say "installing it where the restricted Pod Security level is enforced"
    refuses 'violates PodSecurity' kubectl run unrestricted --image "$image"
    helm install hq $chart "${plain[@]}" --set settings.election_timeout=1s
    await kubectl get pod hq-0 hq-1 hq-2
    kubectl wait pdb/hq --for 'jsonpath={.status.desiredHealthy}=2' --timeout 90s

    openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=depot -keyout "$work/tls.key" -out "$work/tls.crt" 2>/dev/null
    kubectl create secret tls depot-tls --key "$work/tls.key" --cert "$work/tls.crt"
    helm install depot $chart --set "image=$image" -f tests/deploy/helm_values.yaml >/dev/null
    await kubectl get pod depot-{0..4}
    kubectl wait pdb/depot --for 'jsonpath={.status.desiredHealthy}=4' --timeout 90s
}

try_forming() {
    say "starting three pods on empty volumes, which must found nothing"
    start hq-0 hq-1 hq-2
    local name kind
    for name in hq-0 hq-1 hq-2; do await has_logged $name 'empty volume'; done
    answers hq-0 startup silent

    say "founding the cluster, and inviting the replicas"
    on hq-0 init
    invite_replicas hq-{0..2}
    await_whole
    for name in hq-0 hq-1 hq-2; do
        for kind in startup liveness; do answers $name $kind 200; done
    done
    refuses 'no pod is known for the replica hq;' deploy/helm/invite-replicas.sh hq-1
    [ "$(kubectl exec hq-1 -- stat -c %u:%a /var/lib/postroad/data)" = 7801:700 ]
    on hq-1 queue create orders --transactional
    send_more hq-2
}

try_services() {
    say "reaching it by the names of its Services"
    on hq-0 user add till --out /tmp/till.profile
    local server
    for server in "ws://hq-websocket.$domain:7804" "hq-1-udp.$domain:7801"; do
        kubectl exec hq-0 -- env -u POSTROAD_DATA postroad health --profile /tmp/till.profile --server "$server"
    done
    # 401 asks for a token. A name that the computer does not know gets 421.
    kubectl exec hq-0 -- bash -c "exec 3<>/dev/tcp/hq-http.$domain/7802
        printf 'GET /v1/queues HTTP/1.1\r\nHost: hq-http.$domain:7802\r\n\r\n' >&3; head -n 1 <&3" | grep 401
}

try_losses() {
    local lost survivor=hq-1
    lost=$(leader hq-0)
    [ "$lost" != $survivor ] || survivor=hq-2
    say "killing the leader, $lost"
    lose "$lost"
    await on $survivor health
    [ "$(leader $survivor)" != "$lost" ]
    send_more $survivor

    say "joining a second release to the cluster, with HTTPS"
    start depot-0
    on $survivor invite depot --out - | kubectl exec depot-0 -- sh -c 'cat >/tmp/new && mv /tmp/new /tmp/invite'
    await answers depot-0 readiness 200
    send_more depot-0
    await has_all $survivor
    start "$lost"
    await_whole

    say "losing the majority: the last pod must be alive, and not ready"
    lose hq-0
    lose hq-1
    await answers hq-2 readiness 503
    answers hq-2 liveness 200
    send_more depot-0

    say "stopping that one too, and starting all three"
    docker stop "$POD_NETWORK-hq-2" >/dev/null
    [ "$(docker wait "$POD_NETWORK-hq-2")" = 0 ]
    lose hq-2
    start hq-2 hq-1 hq-0
    await_whole
    await has_all hq-0

    say "losing the first pod's volume: it must come back as a replica"
    lose_with_volume hq-0
    start hq-0
    await_whole
    on hq-0 replica lead hq
    has_all hq-0
}

try_restore() {
    say "losing the volume of a pod that has no invite: it must wait"
    on depot-0 queue create kept
    on depot-0 backup /var/lib/postroad/backup
    kubectl exec depot-0 -- tar -c -C /var/lib/postroad backup >"$work/backup.tar"
    lose_with_volume depot-0
    start depot-0
    await has_logged depot-0 'empty volume'
    docker stop "$POD_NETWORK-depot-0" >/dev/null
    [ "$(docker wait "$POD_NETWORK-depot-0")" = 0 ]

    say "restoring its backup, and forming five replicas"
    lose depot-0
    start depot-{0..4}
    kubectl exec depot-0 -- tar -x -C /var/lib/postroad <"$work/backup.tar"
    on depot-0 restore /var/lib/postroad/backup
    invite_replicas depot-{0..4}
    lose depot-0
    lose depot-1
    await on depot-4 queue show kept
    send_more depot-4
    await has_all hq-0
    local name
    for name in depot-{2..4}; do lose "$name"; done
}

try_recovery() {
    say "losing two volumes for good, and recovering from the third"
    await_whole
    kubectl delete secret hq-invites
    lose_with_volume hq-0
    lose_with_volume hq-2
    helm upgrade hq $chart --reuse-values --set 'held={hq-1}' >/dev/null
    lose hq-1
    start hq-0 hq-1 hq-2
    await has_logged hq-1 'is held'
    on hq-1 replica recover --yes --credentials keep
    helm upgrade hq $chart --reuse-values --set-json 'held=[]' >/dev/null
    invite_replicas hq-1 hq-0 hq-2
    await_whole
    has_all hq-0
    say "all $sent messages are there once, and in order"
}

trap clean_up EXIT
try_values
start_control_plane
try_install
make_base
docker build -q -f deploy/Dockerfile --build-arg "BASE=$base" -t "$image" dist
docker network create --internal "$POD_NETWORK"
try_forming
try_services
try_losses
try_restore
try_recovery
