{{- if .Values.monitoring.tokenSecret }}
{{- $job := printf "%s/%s" .Release.Namespace .Release.Name }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "onceward.metadata" . | nindent 2 }}
  labels: {{ toJson .Values.monitoring.labels }}
spec:
  selector: {matchLabels: {{ include "onceward.labels" . }}}
  podMetricsEndpoints:
    - port: api
      scheme: https
      authorization: {credentials: {name: {{ quote .Values.monitoring.tokenSecret }}, key: token}}
      tlsConfig:
        ca: {secret: {name: {{ quote .Values.tls.secret }}, key: ca.crt}}
        # Prometheus calls each pod by its IP address, and all of them have the same certificate.
        serverName: {{ .Release.Name }}-0.{{ include "onceward.domain" . }}
      # The store has a label "namespace" of its own.
      honorLabels: true
      relabelings:
        - {targetLabel: job, replacement: {{ quote $job }}}
        - {targetLabel: instance, sourceLabels: [__meta_kubernetes_pod_name]} # It outlasts the address.
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "onceward.metadata" . | nindent 2 }}
  labels: {{ toJson .Values.monitoring.labels }}
spec:
  {{- /* Each query is limited to this store, so that two stores do not raise each other's alerts. */}}
  {{- $rules := .Files.Get "alerts.yml" | replace `job="onceward"` (printf "job=%q" $job) }}
  {{- $rules = regexReplaceAll `onceward_\w+` $rules (printf "${0}{job=%q}" $job) | replace `"}{` `",` }}
  {{- trim $rules | nindent 2 }}
  {{- if .Values.backup.claim }}
  {{- $cronJob := printf `{namespace=%q,cronjob="%s-backup"}` .Release.Namespace .Release.Name }}
    - name: onceward-backup
      rules:
        - alert: OncewardBackupFails # by the metrics of kube-state-metrics
          expr: >-
            kube_cronjob_status_last_schedule_time{{ $cronJob }} unless
            kube_cronjob_status_last_successful_time >= kube_cronjob_status_last_schedule_time
          for: 2h
          labels: {severity: ticket}
          annotations: {summary: "No backup of {{ $job }} has succeeded since one was due, two hours ago. See the logs of its job."}
  {{- end }}
{{- end }}
