{{- define "onceward.backupStep" -}}
resources: {requests: {cpu: 100m, memory: 64Mi}}
{{ include "onceward.confined" . }}
volumeMounts:
  - {name: backups, mountPath: /backups}
{{- end }}
{{- if .Values.backup.claim }}
{{- $backup := .Values.backup }}
{{- $dir := printf "/backups/%s" $backup.cluster }}
{{- $new := printf "%s/unverified/new.backup" $dir }}
{{- $latest := printf "%s-latest.backup" .Release.Name }}
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ .Release.Name }}-backup
  namespace: {{ quote .Release.Namespace }}
spec:
  schedule: {{ toJson $backup.schedule }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      # A job that never ended would keep all later ones from starting.
      activeDeadlineSeconds: 21600
      template:
        spec:
          {{- include "onceward.pod" . | nindent 10 }}
          restartPolicy: Never
          # Each step runs only if the last has succeeded, so only a sound backup pushes out one of those to keep.
          initContainers:
            # This deletes what a failed job has left. If "keep" has been lowered, it also makes room on a full volume.
            - name: clear
              image: {{ quote $backup.shellImage }}
              command:
                - sh
                - -ec
                - |
                  rm -rf {{ dir $new }}
                  ls -r {{ $dir }}/*Z.backup 2>/dev/null | tail -n +{{ add1 $backup.keep }} | grep -vx "/backups/`readlink /backups/{{ $latest }}`" | xargs rm -f
                  mkdir -p {{ dir $new }}
              {{- include "onceward.backupStep" . | nindent 14 }}
            - name: backup
              image: {{ quote .Values.image }}
              args: [backup, {{ $new }}, --cluster={{ $backup.cluster }}, --access-token-file=/access/token]
              env:
                {{- include "onceward.clientEnv" . | nindent 16 }}
              {{- include "onceward.backupStep" . | nindent 14 }}
                - {name: tls, mountPath: /tls, readOnly: true}
                - {name: access, mountPath: /access, readOnly: true}
            - name: check
              image: {{ quote .Values.image }}
              args: [check, {{ $new }}]
              {{- include "onceward.backupStep" . | nindent 14 }}
          containers:
            - name: prune
              image: {{ quote $backup.shellImage }}
              command:
                - sh
                - -ec
                - |
                  cd {{ $dir }}
                  name=`date -u +%Y%m%dT%H%M%SZ`.backup
                  mv {{ $new }} $name
                  ln -sf {{ $backup.cluster }}/$name ../{{ $latest }}
                  sync . ..
                  ls -r *Z.backup | grep -vx $name | tail -n +{{ $backup.keep }} | xargs rm -f
                  ls -l {{ $dir }}/*Z.backup
              {{- include "onceward.backupStep" . | nindent 14 }}
          volumes:
            - name: backups
              persistentVolumeClaim: {claimName: {{ quote $backup.claim }}}
            - name: tls # without the nodes' key
              secret: {secretName: {{ quote .Values.tls.secret }}, items: [{key: ca.crt, path: ca.crt}]}
            - name: access
              secret: {secretName: {{ quote $backup.tokenSecret }}, defaultMode: 288, items: [{key: token, path: token}]}
{{- end }}
