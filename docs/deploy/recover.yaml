# Makes a new store from the one volume that has survived, as docs/kubernetes.md describes.
# Put in your own image, any fields that you gave the chart as "pod", and the survivor's claim.
apiVersion: batch/v1
kind: Job
metadata: {name: onceward-recover}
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
        - name: recover
          image: registry.example.com/onceward:1
          args: [recover, --data=/data/store]
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: data, mountPath: /data}]
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: data-onceward-2}}
