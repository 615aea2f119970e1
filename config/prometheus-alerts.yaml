# Alerts for Postroad computers. Lengthen the first one's `for` where sites are offline by design.

groups:
  - name: postroad
    rules:
      # Copies that only await their receipt do not count, nor does a queue that someone paused.
      - alert: PostroadOutgoingQueueStuck
        expr: postroad_outgoing_state{state="waiting"} == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Messages for {{ $labels.destination }} are not leaving {{ $labels.instance }}"
          description: "`postroad outgoing list` on that computer says why."

      - alert: PostroadDeadLettersGrowing
        expr: delta(postroad_queue_messages{kind="dead_letter"}[15m]) > 0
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
          summary: "At this rate {{ $labels.instance }} will refuse messages within six hours"
          description: "`postroad queue list --system` and `postroad outgoing list` show what takes the room."

      - alert: PostroadDiskFull
        expr: postroad_disk_free_bytes < postroad_disk_floor_bytes
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} refuses new messages, as its disk is full"
          description: "Receive messages or free some space. It takes messages again by itself."
