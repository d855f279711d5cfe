# Restores the latest backup of the release "onceward" into the volume of its first node, as
# docs/kubernetes.md describes. Put in your own image, any fields that you gave the chart as "pod",
# and the size and class of your volumes.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: data-onceward-0
  labels: {app.kubernetes.io/name: onceward, app.kubernetes.io/instance: onceward}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 20Gi}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: onceward-restore}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532, fsGroupChangePolicy: OnRootMismatch, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: restore
          image: registry.example.com/onceward:1
          args: [restore, /backups/onceward-latest.backup, --data=/data/store]
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: data, mountPath: /data}, {name: backups, mountPath: /backups, readOnly: true}]
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: data-onceward-0}}
        - {name: backups, persistentVolumeClaim: {claimName: onceward-backups}}
