# The choices that the test's first release does not make.
replicas: 5
imagePullSecrets: [registry]
storage: { size: 1Gi, className: fast }
udp:
  address: "{pod}-udp.office.svc.cluster.local:7801"
  service: { type: LoadBalancer, annotations: { example.com/host: "{pod}.example.com" } }
websocket:
  url: ws://depot-websocket.office.svc.cluster.local:7804/postroad
  service: { type: NodePort }
http: { tlsSecret: depot-tls, hosts: [depot.example.com] }
settings: { via: [hq], election_timeout: 1s, disk_floor: 10000000, http_open_metrics: true }
env: [{ name: POSTROAD_LOG_FORMAT, value: json }]
antiAffinity: preferred
nodeSelector: { disk: fast }
tolerations: [{ key: queues, operator: Exists }]
podAnnotations: { example.com/team: shops }
