# docs/kubernetes.md has the steps. Put no secret here: Helm stores values as they are.

# Required: the image of deploy/Dockerfile, with its tag or digest.
image: ""
imagePullPolicy: IfNotPresent
# Names of Secrets.
imagePullSecrets: []

# The computer's name. The default is the release's.
name: ""
# 3 or 5.
replicas: 3

# Each replica needs room for the store twice over, and for its log. Kubernetes cannot change these later.
storage:
  size: 20Gi
  # Empty for the cluster's default.
  className: ""

# One Service for each pod, since only the leader answers other computers.
udp:
  # Where computers outside Kubernetes dial a pod, like "{pod}.example.com:7801".
  address: ""
  service:
    type: ClusterIP
    # {pod} stands for the pod's name here too.
    annotations: {}

# One Service for all pods, since a follower passes a WebSocket on.
websocket:
  # Where computers outside Kubernetes dial it, like "wss://hq.example.com/postroad".
  url: ""
  service:
    type: ClusterIP
    annotations: {}

# The API, the console, metrics and the probes. One of tlsSecret and allowPlain is required.
http:
  # The name of a Secret with tls.crt and tls.key.
  tlsSecret: ""
  # Tokens and messages then cross the pod network in the clear.
  allowPlain: false
  # Host names by which requests may come, besides the Service's.
  hosts: []
  service:
    type: ClusterIP
    annotations: {}

# Further keys of docs/configuration.md, like `site: north` or `via: [a, b]`.
settings: {}
# Further variables, as in a container's `env`. Take secrets with `valueFrom`.
env: []

# Names of pods that wait at their next start, so that commands can work on the stopped replica.
held: []

# How long a pod may take to start, or wait, before it is restarted.
startupSeconds: 3600
# How long a replica has to catch up before an upgrade stops the next.
minReadySeconds: 30

# `required` puts each replica on a node of its own. `preferred` is for trials on fewer nodes.
antiAffinity: required
resources:
  requests:
    cpu: 250m
    memory: 512Mi
nodeSelector: {}
tolerations: []
podAnnotations: {}
clusterDomain: cluster.local
