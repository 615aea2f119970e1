# Alerts for Postroad computers. Lengthen the first one's `for` where sites are offline by design.
#
# Of a computer with replicas, only the leader has the metrics of the queues. So those alerts go by
# the computer's name and not by the instance, and last through a change of leader.

groups:
  - name: postroad
    rules:
      # Copies that only await their receipt do not count, nor does a queue that someone paused.
      # The two minutes bridge the scrapes that find no leader.
      - alert: PostroadOutgoingQueueStuck
        expr: |
          max by (job, computer, destination) (max_over_time((
            postroad_outgoing_state{state="waiting"} * on (job, instance) group_left (computer) postroad_info
          )[2m:30s])) == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Messages for {{ $labels.destination }} are not leaving {{ $labels.computer }}"
          description: "`postroad outgoing list` on that computer says why."

      - alert: PostroadDeadLettersGrowing
        expr: delta(max by (job, queue) (postroad_queue_messages{kind="dead_letter"})[15m:1m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "New dead letters in {{ $labels.queue }}"
          description: "`postroad peek` shows the reason of each, and `postroad requeue` sends them again."

      - alert: PostroadDiskFilling
        expr: predict_linear(postroad_disk_free_bytes[1h], 6 * 3600) < postroad_disk_floor_bytes
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "At this rate the disk of {{ $labels.instance }} will be full within six hours"
          description: "`postroad queue list --system` and `postroad outgoing list` show what takes the room."

      - alert: PostroadDiskFull
        expr: postroad_disk_free_bytes < postroad_disk_floor_bytes
        labels:
          severity: critical
        annotations:
          summary: "The disk of {{ $labels.instance }} is full"
          description: >-
            A lone computer then refuses new messages, and so does one with replicas once most are
            full. Receive messages or free some space. It takes messages again by itself.

  - name: postroad-replicas
    rules:
      # Every replica reports on the others. Heeding only the leader makes one alert of one fault.
      - record: postroad:leader
        expr: postroad_info and on (job, instance) postroad_replica_role{role="leader"} == 1

      # One replica that is cut off has no leader either, but that is PostroadReplicaDown.
      - alert: PostroadNoLeader
        expr: |
          max by (job, computer) (
            postroad_replica_has_leader * on (job, instance) group_left (computer) postroad_info
          ) == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.computer }} takes no requests, as its replicas have no leader"
          description: "`postroad replica list` on one that runs shows which to start or reconnect."

      - alert: PostroadReplicaDown
        expr: |
          max by (job, computer, replica) (
            postroad_replica_up * on (job, instance) group_left (computer) postroad:leader
          ) == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.computer }} cannot reach its replica {{ $labels.replica }}"
          description: "`postroad replica list` says why. Start it, or replace its machine."

      - alert: PostroadReplicaLagging
        expr: |
          max by (job, computer, replica) (
            (postroad_replica_lag_commits and postroad_replica_up == 1)
              * on (job, instance) group_left (computer) postroad:leader
          ) > 1000
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "The replica {{ $labels.replica }} of {{ $labels.computer }} is {{ $value }} commits behind"
          description: "Check its disk and its network. `postroad health` may say more."

      - alert: PostroadTooFewVoters
        expr: |
          max by (job, computer) (
            postroad_replica_voters * on (job, instance) group_left (computer) postroad:leader
          ) < 3
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.computer }} has too few voters to survive the loss of one"
          description: "Add replicas with `postroad replica invite`, or remove all but one."

      # A rolling restart of five replicas takes up to five elections.
      - alert: PostroadFrequentElections
        expr: |
          max by (job, computer) (
            increase(postroad_replica_elections_total[30m])
              * on (job, instance) group_left (computer) postroad_info
          ) > 6
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.computer }} keeps changing its leader"
          description: "Look for a slow disk or network, and raise `--election-timeout` on every replica."
