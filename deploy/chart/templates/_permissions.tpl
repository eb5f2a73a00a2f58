{{- /*
What a configuration needs, as a YAML list of {verbs, resources, group, namespace, name}. The first
two are words with spaces between. moorage.permissions decides this, and a test holds the two equal.
*/}}
{{- define "moorage.permissions" -}}
{{- $work := include "moorage.permissions.controllers" (.controllers | default dict) }}
{{- if dig "scheduler" "enabled" true . }}
  {{- $settings := .scheduler | default dict }}
  {{- $scheduler := include "moorage.permissions.scheduler" $settings }}
  {{- if dig "shadow" "enabled" false . }}
    {{- $scheduler = include "moorage.permissions.only" (list "list|watch" $scheduler) }}
  {{- end }}
  {{- $work = list $work $scheduler (include "moorage.permissions.usage" $settings) | join "\n" }}
{{- end }}
{{- if include "moorage.onlyWatches" . }}
{{ include "moorage.permissions.only" (list "get|list|watch" $work) }}
{{- else }}
{{ $work }}
{{ include "moorage.permissions.election" .leaderElection }}
{{- end }}
{{ include "moorage.permissions.serving" .serving }}
{{- end }}

{{- /* Takes a pattern of the verbs to keep, and permissions. */}}
{{- define "moorage.permissions.only" -}}
{{- range last . | fromYamlArray }}
{{- $kept := regexFindAll (first $) .verbs -1 }}
{{- if $kept }}
- {{ set . "verbs" (join " " $kept) | toJson }}
{{- end }}
{{- end }}
{{- end }}

{{- define "moorage.permissions.election" -}}
- {verbs: create, resources: leases, group: coordination.k8s.io, namespace: {{ toJson .leaseNamespace }}}
- verbs: get update
  resources: leases
  group: coordination.k8s.io
  namespace: {{ toJson .leaseNamespace }}
  name: {{ toJson .leaseName }}
{{ include "moorage.permissions.events" . }}
{{- end }}

{{- define "moorage.permissions.events" -}}
- {verbs: create patch, resources: events, group: events.k8s.io}
{{- end }}

{{- /* Takes config.serving. Reviews that have a kubeconfig of their own need nothing here. */}}
{{- define "moorage.permissions.serving" -}}
{{- $authorized := false }}
{{- range append (.extraListeners | default list) . }}
{{- if and .port (ne (.access | default "") "open") }}{{ $authorized = true }}{{ end }}
{{- end }}
{{- $authentication := .authentication | default dict }}
{{- $authorization := .authorization | default dict }}
{{- if and $authorized (dig "delegate" true $authorization) (not $authorization.kubeconfig) }}
- {verbs: create, resources: subjectaccessreviews, group: authorization.k8s.io}
{{- end }}
{{- if and $authorized (dig "delegate" true $authentication) (not $authentication.kubeconfig) }}
- {verbs: create, resources: tokenreviews, group: authentication.k8s.io}
{{- if not (or $authentication.skipLookup (and $authentication.clientCaFile $authentication.requestHeader)) }}
- {verbs: get, resources: configmaps, namespace: kube-system, name: extension-apiserver-authentication}
{{- end }}
{{- end }}
{{- end }}
