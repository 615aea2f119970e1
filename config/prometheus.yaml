# Scrapes Postroad computers:  prometheus --config.file prometheus.yaml

rule_files:
  - prometheus-alerts.yaml

scrape_configs:
  - job_name: postroad
    scrape_interval: 30s
    static_configs:
      - targets: ["127.0.0.1:7802"]

  # Beyond loopback, /metrics needs a token: postroad user add prometheus --out FILE,
  # then postroad user token prometheus. A token is valid on the computer that made it.
  # List every replica of a computer, all in one job, and never a load balancer in front of them.
  #- job_name: postroad-hq
  #  scheme: https
  #  authorization:
  #    credentials_file: /etc/prometheus/hq.token
  #  static_configs:
  #    - targets: ["hq.example:7802", "hq-2.example:7802", "hq-3.example:7802"]
