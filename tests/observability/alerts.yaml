# For `promtool test rules`: each alert fires when it should, and for nothing else.
rule_files:
  - ../../config/prometheus-alerts.yaml

tests:
  - interval: 1m
    input_series:
      - series: postroad_info{instance="a",computer="a"}
        values: 1x30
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

  # The leader dies after ten minutes, and one scrape finds none. A dead letter comes meanwhile.
  - interval: 1m
    input_series:
      - { series: 'postroad_info{instance="1",computer="hq"}', values: 1x10 stale }
      - { series: 'postroad_info{instance="2",computer="hq"}', values: 1x30 }
      - { series: 'postroad_outgoing_state{instance="1",destination="stuck",state="waiting"}', values: 1x10 stale }
      - { series: 'postroad_outgoing_state{instance="2",destination="stuck",state="waiting"}', values: _x12 1x18 }
      - { series: 'postroad_queue_messages{instance="1",queue="dead",kind="dead_letter"}', values: 3x10 stale }
      - { series: 'postroad_queue_messages{instance="2",queue="dead",kind="dead_letter"}', values: _x12 4x18 }
      - { series: 'postroad_queue_messages{instance="1",queue="old",kind="dead_letter"}', values: 7x10 stale }
      - { series: 'postroad_queue_messages{instance="2",queue="old",kind="dead_letter"}', values: _x12 7x18 }
    promql_expr_test:
      - expr: count by (alertname, computer, queue) (ALERTS{alertstate="firing"})
        eval_time: 17m
        exp_samples:
          - { labels: '{alertname="PostroadOutgoingQueueStuck",computer="hq"}', value: 1 }
          - { labels: '{alertname="PostroadDeadLettersGrowing",queue="dead"}', value: 1 }

  # hq-3 is cut off, and sees the others as down. hq-2 lags, and hq-4 does only for a while.
  - interval: 1m
    input_series:
      - { series: 'postroad_info{instance="1",computer="hq"}', values: 1x30 }
      - { series: 'postroad_info{instance="3",computer="hq"}', values: 1x30 }
      - { series: 'postroad_replica_role{instance="1",role="leader"}', values: 1x30 }
      - { series: 'postroad_replica_role{instance="3",role="leader"}', values: 0x30 }
      - { series: 'postroad_replica_has_leader{instance="1"}', values: 1x30 }
      - { series: 'postroad_replica_has_leader{instance="3"}', values: 0x30 }
      - { series: 'postroad_replica_voters{instance="1"}', values: 5x30 }
      - { series: 'postroad_replica_up{instance="1",replica="hq-2"}', values: 1x30 }
      - { series: 'postroad_replica_up{instance="1",replica="hq-3"}', values: 0x30 }
      - { series: 'postroad_replica_up{instance="1",replica="hq-4"}', values: 1x10 0x2 1x17 }
      - { series: 'postroad_replica_up{instance="3",replica="hq-2"}', values: 0x30 }
      - { series: 'postroad_replica_lag_commits{instance="1",replica="hq-2"}', values: 5000x30 }
      - { series: 'postroad_replica_lag_commits{instance="1",replica="hq-3"}', values: 9000x30 }
      - { series: 'postroad_replica_lag_commits{instance="1",replica="hq-4"}', values: 0x10 5000x8 20x10 }
    promql_expr_test:
      - expr: count by (alertname, replica) (ALERTS{alertstate="firing"})
        eval_time: 13m
        exp_samples:
          - { labels: '{alertname="PostroadReplicaDown",replica="hq-3"}', value: 1 }
          - { labels: '{alertname="PostroadReplicaLagging",replica="hq-2"}', value: 1 }
      - expr: count by (alertname, replica) (ALERTS{alertstate="firing"})
        eval_time: 19m
        exp_samples:
          - { labels: '{alertname="PostroadReplicaDown",replica="hq-3"}', value: 1 }
          - { labels: '{alertname="PostroadReplicaLagging",replica="hq-2"}', value: 1 }

  # Each computer is named for what happens to it.
  - interval: 1m
    input_series:
      - { series: 'postroad_info{instance="1",computer="headless"}', values: 1x30 }
      - { series: 'postroad_replica_has_leader{instance="1"}', values: 1x10 0x20 }
      - { series: 'postroad_info{instance="2",computer="electing"}', values: 1x30 }
      - { series: 'postroad_replica_has_leader{instance="2"}', values: 1x19 0 1x10 }
      - { series: 'postroad_info{instance="3",computer="pair"}', values: 1x30 }
      - { series: 'postroad_replica_role{instance="3",role="leader"}', values: 1x30 }
      - { series: 'postroad_replica_voters{instance="3"}', values: 2x30 }
      - { series: 'postroad_info{instance="4",computer="growing"}', values: 1x30 }
      - { series: 'postroad_replica_role{instance="4",role="leader"}', values: 1x30 }
      - { series: 'postroad_replica_voters{instance="4"}', values: 1x10 3x20 }
      - { series: 'postroad_info{instance="5",computer="flapping"}', values: 1x30 }
      - { series: 'postroad_replica_elections_total{instance="5"}', values: 1+1x30 }
      - { series: 'postroad_info{instance="6",computer="restarted"}', values: 1x30 }
      - { series: 'postroad_replica_elections_total{instance="6"}', values: 40x10 41 42 1 2 3x15 }
    promql_expr_test:
      - expr: count by (alertname, computer) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="PostroadNoLeader",computer="headless"}', value: 1 }
          - { labels: '{alertname="PostroadTooFewVoters",computer="pair"}', value: 1 }
          - { labels: '{alertname="PostroadFrequentElections",computer="flapping"}', value: 1 }
