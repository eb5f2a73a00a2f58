apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "moorage.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "moorage.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "moorage.selector" . | nindent 6 }}
