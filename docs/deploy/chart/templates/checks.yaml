{{- /* The checks that values.schema.json cannot make, or could not explain. */}}
{{- if not (regexMatch "^[a-z][-a-z0-9]{0,44}$" .Release.Name) }}
  {{- fail "the release's name must start with a letter, and have at most 45 letters, digits and dashes, because the nodes are named after it" }}
{{- end }}
{{- $_ := required "image is required: build docs/deploy/Dockerfile, push it, and give its name" .Values.image }}
{{- $_ = required "tls.secret is required: name a Secret with tls.crt, tls.key and ca.crt" .Values.tls.secret }}
{{- $_ = required "access.secret is required: name a Secret with the access.json that `onceward access add` writes" .Values.access.secret }}
{{- with .Values.backup }}
  {{- if or .claim .cluster .tokenSecret }}
    {{- $_ = required "backup.claim is required for backups: name a PersistentVolumeClaim" .claim }}
    {{- $_ = required "backup.cluster is required for backups: give the id that `onceward status` shows" .cluster }}
    {{- $_ = required "backup.tokenSecret is required for backups: name a Secret whose key `token` has the role admin" .tokenSecret }}
  {{- end }}
{{- end }}

{{- with lookup "apps/v1" "StatefulSet" .Release.Namespace .Release.Name }}
  {{- $nodes := int .spec.replicas }}
  {{- $ready := dig "status" "readyReplicas" 0 . | int }}
  {{- if and $nodes (ne $nodes (int $.Values.nodes)) }}
    {{- fail (printf "nodes must stay %d, because adding or removing a pod does not change the store's members" $nodes) }}
  {{- end }}
  {{- if and $ready $.Values.bootstrap }}
    {{- fail "bootstrap must be false now that the store exists, or the loss of every volume would start an empty one" }}
  {{- end }}
  {{- /*
    With parallel pods, an update stops the last one without looking at those before it (Kubernetes 1.34,
    the end of updateStatefulSet in pkg/controller/statefulset/stateful_set_control.go).
  */}}
  {{- if and $ready (lt $ready $nodes) (not $.Values.upgradeWhileDegraded) }}
    {{- fail (printf "only %d of %d nodes are ready, and an update would stop another; mend them first, undo the update as docs/kubernetes.md shows, or set upgradeWhileDegraded" $ready $nodes) }}
  {{- end }}
{{- end }}
