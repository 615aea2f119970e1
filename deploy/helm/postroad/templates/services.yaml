# Replicas must find each other before any is ready. A computer that is not ready, as with a full
# disk, also needs its links and readers to get well. So only the HTTP Service heeds readiness.
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "postroad.labels" . | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "postroad.selector" . | nindent 4 }}
  ports:
    - { name: udp, port: 7801, targetPort: udp, protocol: UDP }
    - { name: http, port: 7802, targetPort: http }
{{- range until (int .Values.replicas) }}
{{- $pod := printf "%s-%d" $.Release.Name . }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $pod }}-udp
  labels: {{- include "postroad.labels" $ | nindent 4 }}
  annotations: {{ toJson $.Values.udp.service.annotations | replace "{pod}" $pod }}
spec:
  type: {{ $.Values.udp.service.type }}
  publishNotReadyAddresses: true
  selector:
    statefulset.kubernetes.io/pod-name: {{ $pod }}
  ports:
    - { name: udp, port: 7801, targetPort: udp, protocol: UDP }
{{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-websocket
  labels: {{- include "postroad.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.websocket.service.annotations }}
spec:
  type: {{ .Values.websocket.service.type }}
  publishNotReadyAddresses: true
  selector: {{- include "postroad.selector" . | nindent 4 }}
  ports:
    - { name: websocket, port: 7804, targetPort: websocket }
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-http
  labels: {{- include "postroad.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.http.service.annotations }}
spec:
  type: {{ .Values.http.service.type }}
  selector: {{- include "postroad.selector" . | nindent 4 }}
  ports:
    - { name: http, port: 7802, targetPort: http }
