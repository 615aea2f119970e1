{{- include "postroad.check" . }}
{{- $scheme := .Values.http.tlsSecret | empty | ternary "HTTP" "HTTPS" }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "postroad.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  serviceName: {{ .Release.Name }}
  # No replica is ready until a majority runs, so none may wait for another.
  podManagementPolicy: Parallel
  minReadySeconds: {{ int .Values.minReadySeconds }}
  selector:
    matchLabels: {{- include "postroad.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "postroad.selector" . | nindent 8 }}
      annotations: {{- toYaml .Values.podAnnotations | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      # A Service called postroad would add POSTROAD_* variables.
      enableServiceLinks: false
      # An orderly stop takes up to 30 s.
      terminationGracePeriodSeconds: 40
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 7801
        runAsGroup: 7801
        fsGroup: 7801
        # Otherwise each mount would open the keys to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      nodeSelector: {{- toYaml .Values.nodeSelector | nindent 8 }}
      tolerations: {{- toYaml .Values.tolerations | nindent 8 }}
      affinity:
        podAntiAffinity:
          {{- $replicas := dict "matchLabels" (include "postroad.selector" . | fromYaml) }}
          {{- if eq .Values.antiAffinity "required" }}
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector: {{ toJson $replicas }}
          {{- end }}
          preferredDuringSchedulingIgnoredDuringExecution:
            {{- range list "topology.kubernetes.io/zone" "kubernetes.io/hostname" }}
            - weight: 100
              podAffinityTerm:
                topologyKey: {{ . }}
                labelSelector: {{ toJson $replicas }}
            {{- end }}
      containers:
        - name: postroad
          image: {{ quote .Values.image }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          command:
            - sh
            - -ec
            - | {{- .Files.Get "start.sh" | trim | nindent 14 }}
          env:
            - name: POD_NAME
              valueFrom: { fieldRef: { fieldPath: metadata.name } }
            # The top of the volume is root's, so only a directory below it can be private.
            - { name: POSTROAD_DATA, value: /var/lib/postroad/data }
            - { name: POSTROAD_NAME, value: {{ .Values.name | default .Release.Name | quote }} }
            - { name: POSTROAD_LISTEN, value: "0.0.0.0:7801" }
            - { name: POSTROAD_HTTP, value: "0.0.0.0:7802" }
            - { name: POSTROAD_WEBSOCKET, value: "0.0.0.0:7804" }
            - { name: POSTROAD_ADVERTISE, value: {{ include "postroad.advertise" . | quote }} }
            - { name: POSTROAD_HTTP_HOST, value: {{ include "postroad.httpHosts" . | quote }} }
            {{- if .Values.http.tlsSecret }}
            - { name: POSTROAD_HTTP_CERTIFICATE, value: /etc/postroad/tls/tls.crt }
            - { name: POSTROAD_HTTP_KEY, value: /etc/postroad/tls/tls.key }
            {{- else }}
            - { name: POSTROAD_HTTP_ALLOW_PLAIN, value: "true" }
            {{- end }}
            {{- range $key, $value := .Values.settings }}
            - name: POSTROAD_{{ upper $key }}
              {{- /* As a string, a large number would get an exponent. */}}
              value: {{ kindIs "float64" $value | ternary (toJson $value) (join "," $value) | quote }}
            {{- end }}
            {{- range .Values.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - { name: udp, containerPort: 7801, protocol: UDP }
            - { name: http, containerPort: 7802 }
            - { name: websocket, containerPort: 7804 }
          # /healthz needs no leader: a restart would not bring a lost majority back.
          startupProbe:
            httpGet: { path: /healthz, port: http, scheme: {{ $scheme }} }
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: {{ div .Values.startupSeconds 2 }}
          livenessProbe:
            httpGet: { path: /healthz, port: http, scheme: {{ $scheme }} }
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          # A follower is ready while it has a leader. An election is too short for three failures.
          readinessProbe:
            httpGet: { path: /readyz, port: http, scheme: {{ $scheme }} }
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 3
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          resources: {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            - { name: data, mountPath: /var/lib/postroad }
            - { name: tmp, mountPath: /tmp }
            - { name: invites, mountPath: /etc/postroad/invites, readOnly: true }
            - { name: held, mountPath: /etc/postroad/held, readOnly: true }
            {{- if .Values.http.tlsSecret }}
            - { name: tls, mountPath: /etc/postroad/tls, readOnly: true }
            {{- end }}
      volumes:
        - name: tmp
          emptyDir: { medium: Memory, sizeLimit: 64Mi }
        # invite-replicas.sh makes it, once the first replica runs. 288 is the mode 0440.
        - name: invites
          secret: { secretName: {{ .Release.Name }}-invites, optional: true, defaultMode: 288 }
        - name: held
          configMap: { name: {{ .Release.Name }}-held }
        {{- with .Values.http.tlsSecret }}
        - name: tls
          secret: { secretName: {{ quote . }}, defaultMode: 288 }
        {{- end }}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: { storage: {{ .Values.storage.size }} }
