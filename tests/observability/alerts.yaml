# For `promtool test rules`: each alert fires when it should, and for nothing else.
rule_files:
  - ../../config/prometheus-alerts.yaml

tests:
  - interval: 1m
    input_series:
      - series: postroad_outgoing_state{instance="a",destination="stuck",state="waiting"}
        values: 1x30
      - series: postroad_outgoing_state{instance="a",destination="brief",state="waiting"}
        values: 0x10 1x20
      - series: postroad_outgoing_state{instance="a",destination="held",state="paused"}
        values: 1x30
      - series: postroad_queue_messages{instance="a",queue="growing",kind="dead_letter"}
        values: 0x15 1x15
      - series: postroad_queue_messages{instance="a",queue="old",kind="dead_letter"}
        values: 7x30
      - series: postroad_queue_messages{instance="a",queue="busy",kind="application"}
        values: 0+5x30
      - series: postroad_disk_free_bytes{instance="filling"}
        values: 30000-100x90
      - series: postroad_disk_free_bytes{instance="steady"}
        values: 2000x90
      - series: postroad_disk_free_bytes{instance="full"}
        values: 2000x80 500x10
      - series: postroad_disk_floor_bytes{instance="filling"}
        values: 1000x90
      - series: postroad_disk_floor_bytes{instance="steady"}
        values: 1000x90
      - series: postroad_disk_floor_bytes{instance="full"}
        values: 1000x90
    promql_expr_test:
      - expr: count by (alertname, destination, queue) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="PostroadOutgoingQueueStuck",destination="stuck"}', value: 1 }
          - { labels: '{alertname="PostroadDeadLettersGrowing",queue="growing"}', value: 1 }
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 85m
        exp_samples:
          - { labels: '{alertname="PostroadDiskFilling",instance="filling"}', value: 1 }
          - { labels: '{alertname="PostroadDiskFull",instance="full"}', value: 1 }
