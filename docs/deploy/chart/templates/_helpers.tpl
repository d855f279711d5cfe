{{- define "onceward.metadata" -}}
name: {{ quote .Release.Name }}
namespace: {{ quote .Release.Namespace }}
{{- end }}

{{/* The labels of the nodes' pods. The pods of a backup must not have them. */}}
{{- define "onceward.labels" -}}
{{ dict "app.kubernetes.io/name" "onceward" "app.kubernetes.io/instance" .Release.Name | toJson }}
{{- end }}

{{/* The domain of the nodes. Each pod's search path adds the cluster's own, whatever that is. */}}
{{- define "onceward.domain" -}}
{{ .Release.Name }}.{{ .Release.Namespace }}.svc
{{- end }}

{{/* The variables with which a command in a pod calls the store. */}}
{{- define "onceward.clientEnv" -}}
{{- $hosts := list }}
{{- range until (int .Values.nodes) }}
  {{- $hosts = append $hosts (printf "%s-%d.%s" $.Release.Name . (include "onceward.domain" $)) }}
{{- end -}}
- {name: ONCEWARD_ADDR, value: {{ join "," $hosts | quote }}}
- {name: ONCEWARD_TLS_CA, value: /tls/ca.crt}
{{- end }}

{{- define "onceward.pod" -}}
automountServiceAccountToken: false
# A Service whose name starts with "onceward" would set ONCEWARD_ variables, and those stand for flags.
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  # Otherwise each start would open every file of the volume to the group.
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- with .Values.pod }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{- define "onceward.confined" -}}
securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
{{- end }}
