# A service with the proxy as a sidecar. Put in your own two images, the store's addresses and the
# proxy's flags. docs/kubernetes.md makes the two Secrets.
#
# The service must listen on 127.0.0.1 alone, so that no request can go round the proxy.
apiVersion: v1
kind: Service
metadata: {name: payments}
spec:
  selector: {app: payments}
  ports: [{port: 443, targetPort: 7480}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: payments}
spec:
  replicas: 2
  selector: {matchLabels: {app: payments}}
  template:
    metadata: {labels: {app: payments}}
    spec:
      enableServiceLinks: false # ONCEWARD_ variables stand for flags.
      # The pause before the stop, a duplicate's wait of 10 s, --upstream-timeout, and a minute to record
      # the outcome. A proxy that is killed sooner leaves its requests in doubt.
      terminationGracePeriodSeconds: 105
      securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      initContainers:
        - name: onceward
          image: registry.example.com/onceward:1
          # This makes it a sidecar, which starts before the service and is stopped after it.
          restartPolicy: Always
          args:
            - proxy
            - --upstream=http://127.0.0.1:8080
            - --upstream-timeout=30s
            - --namespace=payments
            - --scope-header=X-Account-Id
            - --listen=:7480
            - --metrics-listen=:7481
            # If a service mesh encrypts the pod's traffic, give --insecure in place of these two.
            - --tls-cert=/tls/tls.crt
            - --tls-key=/tls/tls.key
            - --addr=onceward-0.onceward.store.svc,onceward-1.onceward.store.svc,onceward-2.onceward.store.svc
            - --tls-ca=/store/ca.crt
            - --access-token-file=/store/token
          env:
            - {name: ONCEWARD_CLUSTER, valueFrom: {secretKeyRef: {name: payments-store, key: cluster}}}
          ports: [{name: https, containerPort: 7480}, {name: metrics, containerPort: 7481}]
          startupProbe: {tcpSocket: {port: 7480}, periodSeconds: 1, failureThreshold: 30}
          resources: {requests: {cpu: 100m, memory: 128Mi}}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
            - {name: store, mountPath: /store, readOnly: true}
      containers:
        - name: payments
          image: registry.example.com/payments:1
          # The proxy passes a GET on without the store, so an outage of the store leaves the pod ready.
          readinessProbe: {httpGet: {path: /healthz, port: 7480, scheme: HTTPS}, periodSeconds: 2}
          # Requests go on arriving until the pod's removal from the Service has spread.
          lifecycle: {preStop: {sleep: {seconds: 5}}}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
      volumes:
        - {name: tls, secret: {secretName: payments-tls, defaultMode: 288}} # 0440
        - {name: store, secret: {secretName: payments-store, defaultMode: 288}}
