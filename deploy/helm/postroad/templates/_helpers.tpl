{{- define "postroad.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "postroad.labels" -}}
{{ include "postroad.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version }}
{{- end }}

{{- define "postroad.domain" -}}
{{ .Release.Namespace }}.svc.{{ .Values.clusterDomain }}
{{- end }}

{{/* A computer that enrols dials at most 8 UDP addresses of another, so five replicas can have only one each. */}}
{{- define "postroad.advertise" -}}
{{- $domain := include "postroad.domain" . }}
{{- $udp := list (printf "{pod}.%s.%s:7801" .Release.Name $domain) .Values.udp.address | compact }}
{{- if gt (int .Values.replicas) 3 }}
{{- $udp = list (last $udp) }}
{{- end }}
{{- $websocket := .Values.websocket.url | default (printf "ws://%s-websocket.%s:7804" .Release.Name $domain) }}
{{- append $udp $websocket | join "," | replace "{pod}" "$(POD_NAME)" }}
{{- end }}

{{/* With TLS and no list, any name will do. */}}
{{- define "postroad.httpHosts" -}}
{{- if or .Values.http.hosts (not .Values.http.tlsSecret) }}
{{- $service := printf "%s-http" .Release.Name }}
{{- $domain := include "postroad.domain" . }}
{{- $own := list (printf "%s.%s" $service $domain) (printf "%s.%s.svc" $service .Release.Namespace) (printf "%s.%s" $service .Release.Namespace) $service }}
{{- concat .Values.http.hosts $own | join "," }}
{{- end }}
{{- end }}

{{/* The mistakes that the schema cannot explain. */}}
{{- define "postroad.check" -}}
{{- if not .Values.image }}
{{- fail "image is not set; build deploy/Dockerfile, push it to your registry, and give its name" }}
{{- end }}
{{- if eq (empty .Values.http.tlsSecret) (not .Values.http.allowPlain) }}
{{- fail "HTTP listens on the pod network; set either http.tlsSecret, or http.allowPlain=true" }}
{{- end }}
{{- if not (regexMatch "^[a-z][a-z0-9-]{0,51}$" .Release.Name) }}
{{- fail "the release's name also names Services and pods; begin it with a letter, and use at most 52 letters, digits and hyphens" }}
{{- end }}
{{- range list "data" "name" "init" "no_init" "join" "listen" "websocket" "advertise" "http" "http_certificate" "http_key" "http_allow_plain" "http_host" }}
{{- if hasKey $.Values.settings . }}
{{- fail (printf "settings.%s is the chart's to set; leave it out, and see values.yaml" .) }}
{{- end }}
{{- end }}
{{- if hasKey .Values.settings "otlp_header" }}
{{- fail "settings.otlp_header may hold a secret; set POSTROAD_OTLP_HEADER in env, with valueFrom" }}
{{- end }}
{{- range .Values.held }}
{{- if not (regexMatch (printf "^%s-[0-%d]$" $.Release.Name (sub $.Values.replicas 1)) .) }}
{{- fail (printf "held names %s, which is no pod of this release; write it like %s-0" . $.Release.Name) }}
{{- end }}
{{- end }}
{{- end }}
