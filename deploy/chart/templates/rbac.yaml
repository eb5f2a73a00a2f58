{{- /* Gathers the verbs by namespace, and then by group, resource and name. */}}
{{- $verbs := dict }}
{{- range $needed := include "moorage.permissions" . | fromYamlArray }}
  {{- $namespace := $needed.namespace | default "" }}
  {{- $granted := get $verbs $namespace | default dict }}
  {{- $key := list ($needed.group | default "") $needed.resource ($needed.name | default "") | toJson }}
  {{- $_ := set $granted $key (concat (get $granted $key | default list) (splitList " " $needed.verbs)) }}
  {{- $_ := set $verbs $namespace $granted }}
{{- end }}
{{- if and .Values.extraRules (not (hasKey $verbs "")) }}{{ $_ := set $verbs "" dict }}{{ end }}
{{- $name := include "moorage.name" . -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "moorage.labels" . | nindent 4 }}
{{- range $namespace, $granted := $verbs }}
{{- $kind := ternary "ClusterRole" "Role" (eq $namespace "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $name }}
  {{- with $namespace }}
  namespace: {{ toJson . }}
  {{- end }}
  labels: {{- include "moorage.labels" $ | nindent 4 }}
rules:
  {{- range $key, $its := $granted }}
  {{- $target := fromJsonArray $key }}
  - apiGroups: [{{ index $target 0 | toJson }}]
    resources: [{{ index $target 1 | toJson }}]
    {{- with index $target 2 }}
    resourceNames: [{{ toJson . }}]
    {{- end }}
    verbs: [{{ $its | uniq | sortAlpha | join ", " }}]
  {{- end }}
  {{- if not $namespace }}
  {{- range $.Values.extraRules }}
  - {{ toJson . }}
  {{- end }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $name }}
  {{- with $namespace }}
  namespace: {{ toJson . }}
  {{- end }}
  labels: {{- include "moorage.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
