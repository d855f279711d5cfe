{{- if .Values.tls.issuer }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "onceward.metadata" . | nindent 2 }}
spec:
  secretName: {{ quote .Values.tls.secret }}
  issuerRef: {kind: Issuer, name: {{ quote .Values.tls.issuer }}}
  privateKey: {algorithm: ECDSA}
  usages: [digital signature, server auth, client auth]
  # An alert fires 30 days before a certificate expires, which is when cert-manager would renew it.
  duration: 2160h
  renewBefore: 1080h
  # Clients check a node's address, and the other nodes check its name.
  dnsNames:
    - "*.{{ include "onceward.domain" . }}"
    {{- range until (int .Values.nodes) }}
    - {{ $.Release.Name }}-{{ . }}
    {{- end }}
{{- end }}
