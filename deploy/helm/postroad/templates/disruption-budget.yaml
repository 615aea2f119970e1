apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "postroad.labels" . | nindent 4 }}
spec:
  # Also of five, which then survive a failure during a drain.
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "postroad.selector" . | nindent 6 }}
