# shellcheck shell=bash
# A Kubernetes control plane on loopback, with its files in $work. It has no node, so pods stay pending.

servers=()

serve() {
    "$@" >"$work/$1.log" 2>&1 &
    servers=($! "${servers[@]}")
}

stop_control_plane() {
    local server
    for server in "${servers[@]}"; do
        kill -KILL "$server" && wait "$server"
    done 2>/dev/null
}

start_control_plane() {
    local etcd peer api token
    read -r etcd peer api < <(python3 -c '
import socket
sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(3)]
print(*(it.getsockname()[1] for it in sockets))')
    token=$(openssl rand -hex 16)
    echo "$token,admin,admin,system:masters" >"$work/tokens"
    openssl genrsa -out "$work/accounts.key" 2048 2>/dev/null

    serve etcd --data-dir "$work/etcd" --initial-cluster "default=http://127.0.0.1:$peer" \
        --listen-client-urls "http://127.0.0.1:$etcd" --advertise-client-urls "http://127.0.0.1:$etcd" \
        --listen-peer-urls "http://127.0.0.1:$peer" --initial-advertise-peer-urls "http://127.0.0.1:$peer"
    serve kube-apiserver --etcd-servers "http://127.0.0.1:$etcd" --cert-dir "$work" \
        --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --secure-port "$api" --endpoint-reconciler-type none \
        --token-auth-file "$work/tokens" --authorization-mode RBAC --service-cluster-ip-range 10.96.0.0/24 \
        --service-account-issuer test --service-account-key-file "$work/accounts.key" \
        --service-account-signing-key-file "$work/accounts.key"
    await test -s "$work/apiserver.crt"
    {
        kubectl config set-cluster test --server "https://127.0.0.1:$api" --certificate-authority "$work/apiserver.crt"
        kubectl config set-credentials admin --token "$token"
        kubectl config set-context test --cluster test --user admin --namespace office
        kubectl config use-context test
    } >/dev/null
    await kubectl get --raw /readyz
    # Pod Security judges pods, so something has to make them from the StatefulSet.
    serve kube-controller-manager --kubeconfig "$KUBECONFIG" --secure-port 0 --leader-elect=false \
        --controllers statefulset,serviceaccount,disruption,pvc-protection

    kubectl create namespace office
    kubectl label namespace office pod-security.kubernetes.io/enforce=restricted
    await kubectl get serviceaccount default
}
