# It is kept out of the pods' template, so that holding one pod restarts no other.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-held
  labels: {{- include "postroad.labels" . | nindent 4 }}
{{- with .Values.held }}
data:
  {{- range . }}
  {{ . }}: held
  {{- end }}
{{- end }}
