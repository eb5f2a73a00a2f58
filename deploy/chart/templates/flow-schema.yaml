{{- if .Values.flowSchema.enabled -}}
# Without this, a Lease renewal waits in the same queues as a burst of bindings.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: {{ include "moorage.name" . }}-leader-election
  labels: {{- include "moorage.labels" . | nindent 4 }}
spec:
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 200
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount:
            name: {{ include "moorage.name" . }}
            namespace: {{ .Release.Namespace | quote }}
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          verbs: [get, create, update]
          namespaces: [{{ (include "moorage.config" . | fromYaml).leaderElection.leaseNamespace | toJson }}]
{{- end }}
