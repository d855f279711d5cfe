{{- $labels := include "onceward.labels" . }}
apiVersion: v1
kind: Service
metadata:
  {{- include "onceward.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  # A node becomes ready only after the others have reached it by its name.
  publishNotReadyAddresses: true
  selector: {{ $labels }}
  ports: [{name: api, port: 7400}, {name: peer, port: 7401}]
---
# This is outside the pods' template, so that changing it restarts no node. Each start reads it again.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "onceward.metadata" . | nindent 2 }}
data: {no-bootstrap: {{ not .Values.bootstrap | quote }}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "onceward.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {{ $labels }}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "onceward.metadata" . | nindent 2 }}
spec:
  serviceName: {{ quote .Release.Name }}
  replicas: {{ .Values.nodes }}
  # No node of a new store is ready until all of them are up.
  podManagementPolicy: Parallel
  minReadySeconds: {{ .Values.minReadySeconds }}
  selector: {matchLabels: {{ $labels }}}
  template:
    metadata: {labels: {{ $labels }}}
    spec:
      {{- include "onceward.pod" . | nindent 6 }}
      # A node takes up to 10 s to finish its calls, and up to 30 s to hand over and close.
      terminationGracePeriodSeconds: 60
      topologySpreadConstraints:
        {{- if .Values.spread.machines }}
        - topologyKey: kubernetes.io/hostname
          minDomains: {{ .Values.nodes }}
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          labelSelector: {matchLabels: {{ $labels }}}
        {{- end }}
        {{- if .Values.spread.zones }}
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          labelSelector: {matchLabels: {{ $labels }}}
        {{- end }}
      containers:
        - name: onceward
          image: {{ quote .Values.image }}
          args:
            - serve
            {{- /* Kubernetes expands $(NAME) in an argument, and reads $$ as $. */}}
            {{- range $flag, $value := .Values.flags }}
            - {{ printf "--%s=%s" $flag $value | replace "$" "$$" | toJson }}
            {{- end }}
            {{- range until (int .Values.nodes) }}
            - --peers={{ $.Release.Name }}-{{ . }}={{ $.Release.Name }}-{{ . }}.{{ include "onceward.domain" $ }}:7401
            {{- end }}
            - --name=$(POD_NAME)
            - --no-bootstrap=$(NO_BOOTSTRAP)
            # The store makes its directory private, which on the volume's root would undo fsGroup.
            - --data=/data/store
            - --listen=:7400
            # The pod's own name may not resolve yet, or may still give its last address.
            - --peer-listen=:7401
            - --tls-cert=/tls/tls.crt
            - --tls-key=/tls/tls.key
            - --peer-ca=/tls/ca.crt
            - --access-file=/access/access.json
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: NO_BOOTSTRAP, valueFrom: {configMapKeyRef: {name: {{ quote .Release.Name }}, key: no-bootstrap}}}
            # These are for the commands that you run with kubectl exec.
            {{- include "onceward.clientEnv" . | nindent 12 }}
          ports: [{name: api, containerPort: 7400}, {name: peer, containerPort: 7401}]
          # A large store may take minutes to open, and killing it would only start that again.
          startupProbe: {httpGet: {path: /livez, port: api, scheme: HTTPS}, periodSeconds: 1, failureThreshold: 1800}
          livenessProbe: {httpGet: {path: /livez, port: api, scheme: HTTPS}, timeoutSeconds: 5, failureThreshold: 6}
          readinessProbe: {httpGet: {path: /readyz, port: api, scheme: HTTPS}, periodSeconds: 2, timeoutSeconds: 2}
          resources: {{ toJson .Values.resources }}
          {{- include "onceward.confined" . | nindent 10 }}
          # Whole Secrets are mounted, because a file that is mounted by subPath is never updated.
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tls, mountPath: /tls, readOnly: true}
            - {name: access, mountPath: /access, readOnly: true}
      volumes:
        # With items, the pod's events name a key that is missing.
        - name: tls
          secret:
            secretName: {{ quote .Values.tls.secret }}
            defaultMode: 288 # 0440
            items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}, {key: ca.crt, path: ca.crt}]
        - name: access
          secret: {secretName: {{ quote .Values.access.secret }}, items: [{key: access.json, path: access.json}]}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: {{ quote .Values.storage.size }}}}
        {{- with .Values.storage.class }}
        storageClassName: {{ quote . }}
        {{- end }}
