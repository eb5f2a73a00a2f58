{{- /* Takes config.controllers. The first `name` or `-name` decides, and `*` adds the defaults. */}}
{{- define "moorage.permissions.controllers" -}}
{{- $run := dig "run" (list "*") . }}
{{- $scope := .scope | default "own" }}
{{- $choices := without $run "*" }}
{{- if has "*" $run }}
{{- $choices = concat $choices (list "podgroup" "podgroup-warnings" "elasticquota-warnings") }}
{{- if eq (dig "settings" "elasticquota" "scope" $scope .) "all" }}
{{- $choices = append $choices "elasticquota" }}
{{- end }}
{{- end }}
{{- $decided := dict }}
{{- range $choices }}
{{- $name := trimPrefix "-" . }}
{{- if and (eq $name .) (not (hasKey $decided $name)) }}
{{- $own := dig "settings" $name dict $ }}
{{ include "moorage.permissions.controller" (dict "name" $name "scope" ($own.scope | default $scope) "args" ($own.args | default dict)) }}
{{- end }}
{{- $_ := set $decided $name true }}
{{- end }}
{{- end }}

{{- define "moorage.permissions.controller" -}}
{{- if not (eq .name "podgroup" "kcc" "spd" "lifecycle" "monitor" "resourcerecommender") }}
{{ include "moorage.permissions.events" . }}
{{- end }}

{{- if eq .name "podgroup" "elasticquota" }}
- {verbs: list watch, resources: pods}
- {verbs: list watch, resources: {{ .name }}s, group: scheduling.x-k8s.io}
- {verbs: patch, resources: {{ .name }}s/status, group: scheduling.x-k8s.io}
- {verbs: list watch patch, resources: {{ .name }}s, group: scheduling.sigs.k8s.io}
- {verbs: patch, resources: {{ .name }}s/status, group: scheduling.sigs.k8s.io}

{{- else if eq .name "podgroup-warnings" "elasticquota-warnings" }}
{{- $kind := trimSuffix "-warnings" .name }}
- {verbs: list watch, resources: {{ $kind }}s, group: scheduling.x-k8s.io}
- {verbs: list watch, resources: {{ $kind }}s, group: scheduling.sigs.k8s.io}
{{- if or (eq $kind "podgroup") (eq .scope "own") }}
- {verbs: list watch, resources: pods}
{{- end }}

{{- else if eq .name "volcano-podgroup" }}
- {verbs: get list watch patch, resources: pods}
- {verbs: get, resources: daemonsets replicasets statefulsets, group: apps}
- {verbs: get, resources: jobs, group: batch}
- {verbs: list watch create delete, resources: podgroups, group: scheduling.volcano.sh}

{{- else if eq .name "volcano-queue" }}
- {verbs: list watch, resources: podgroups, group: scheduling.volcano.sh}
- {verbs: get list watch, resources: queues, group: scheduling.volcano.sh}
- {verbs: patch, resources: queues/status, group: scheduling.volcano.sh}
- {verbs: list watch delete, resources: commands, group: bus.volcano.sh}

{{- else if eq .name "shoot" }}
- {verbs: list watch, resources: shoots seeds cloudprofiles, group: core.gardener.cloud}
- {verbs: update, resources: shoots/binding, group: core.gardener.cloud}
{{- if eq (.args.rules | default "") "v1.24" }}
- {verbs: update, resources: shoots, group: core.gardener.cloud}
{{- else }}
- {verbs: list watch, resources: namespacedcloudprofiles projects, group: core.gardener.cloud}
- {verbs: patch, resources: shoots/status, group: core.gardener.cloud}
{{- if eq (.args.strategy | default "") "MinimalDistance" }}
- {verbs: list watch, resources: configmaps}
{{- end }}
{{- end }}

{{- else }}
{{ include "moorage.permissions.katalyst" . }}
{{- end }}
{{- end }}

{{- /* Any other name is a user's controller, whose rules are in extraRules. */}}
{{- define "moorage.permissions.katalyst" -}}
{{- if eq .name "vpa" }}
{{ include "moorage.permissions.workloads" (list "list watch patch" .args) }}
- {verbs: patch, resources: pods}
- {verbs: list watch patch, resources: katalystverticalpodautoscalers, group: autoscaling.katalyst.kubewharf.io}
- {verbs: list watch create patch, resources: verticalpodautoscalerrecommendations, group: autoscaling.katalyst.kubewharf.io}
- verbs: patch
  resources: katalystverticalpodautoscalers/status verticalpodautoscalerrecommendations/status
  group: autoscaling.katalyst.kubewharf.io
- {verbs: list watch, resources: serviceprofiledescriptors, group: workload.katalyst.kubewharf.io}
{{- if .args.resizePods }}
- {verbs: patch, resources: pods/resize}
{{- end }}
{{- if .args.evictPods }}
- {verbs: create, resources: pods/eviction}
{{- end }}
{{- if dig "prometheus" "address" "" .args }}
{{ include "moorage.permissions.oomRecord" . }}
{{- end }}

{{- else if eq .name "kcc" }}
- {verbs: list watch patch, resources: katalystcustomconfigs, group: config.katalyst.kubewharf.io}
- {verbs: list watch, resources: customnodeconfigs, group: config.katalyst.kubewharf.io}
- {verbs: patch, resources: katalystcustomconfigs/status customnodeconfigs/status, group: config.katalyst.kubewharf.io}
{{- if .args.nodeProfiles }}
- {verbs: list watch, resources: nodeprofiledescriptors, group: node.katalyst.kubewharf.io}
{{- end }}
{{- range dig "allowedGroups" (list "config.katalyst.kubewharf.io") .args }}
- {verbs: list watch patch delete, resources: "*", group: {{ toJson . }}}
{{- end }}

{{- else if eq .name "spd" }}
{{ include "moorage.permissions.workloads" (list "list watch" .args) }}
- {verbs: patch, resources: pods}
- {verbs: list watch create patch delete, resources: serviceprofiledescriptors, group: workload.katalyst.kubewharf.io}
{{- if dig "prometheus" "address" "" .args }}
- {verbs: patch, resources: serviceprofiledescriptors/status, group: workload.katalyst.kubewharf.io}
{{- end }}
{{- if dig "cncCache" true .args }}
- {verbs: list watch, resources: customnodeconfigs, group: config.katalyst.kubewharf.io}
- {verbs: patch, resources: customnodeconfigs/status, group: config.katalyst.kubewharf.io}
{{- end }}

{{- else if eq .name "lifecycle" }}
- {verbs: get list watch, resources: nodes}
{{- if dig "customNodeResources" true .args }}
- {verbs: list watch create patch delete, resources: customnoderesources, group: node.katalyst.kubewharf.io}
{{- end }}
{{- if dig "customNodeConfigs" true .args }}
- {verbs: list watch create patch delete, resources: customnodeconfigs, group: config.katalyst.kubewharf.io}
{{- end }}
{{- $health := .args.agentHealth | default dict }}
{{- if $health.enabled }}
- {verbs: list watch, resources: pods}
- {verbs: list watch, resources: customnoderesources, group: node.katalyst.kubewharf.io}
{{- if not $health.dryRun }}
- {verbs: get patch, resources: customnoderesources, group: node.katalyst.kubewharf.io}
- {verbs: patch, resources: customnoderesources/status, group: node.katalyst.kubewharf.io}
{{- if $health.evict }}
- {verbs: create, resources: pods/eviction}
{{- end }}
{{- end }}
{{- end }}

{{- else if eq .name "monitor" }}
- {verbs: list watch, resources: nodes pods}
- {verbs: list watch, resources: customnoderesources, group: node.katalyst.kubewharf.io}

{{- else if eq .name "overcommit" }}
- {verbs: list watch patch, resources: nodes}
- {verbs: list watch, resources: customnoderesources, group: node.katalyst.kubewharf.io}
- {verbs: list watch, resources: nodeovercommitconfigs, group: overcommit.katalyst.kubewharf.io}
- {verbs: patch, resources: nodeovercommitconfigs/status, group: overcommit.katalyst.kubewharf.io}

{{- else if eq .name "tide" }}
- {verbs: get list watch patch, resources: nodes}
- {verbs: list watch patch, resources: tidenodepools, group: tide.katalyst.kubewharf.io}
- {verbs: patch, resources: tidenodepools/status, group: tide.katalyst.kubewharf.io}
{{- /* It asks an engine of its own whether pods would fit. */}}
- {verbs: list watch, resources: pods namespaces services replicationcontrollers persistentvolumeclaims persistentvolumes}
- {verbs: list watch, resources: replicasets statefulsets, group: apps}
- {verbs: list watch, resources: poddisruptionbudgets, group: policy}
- {verbs: list watch, resources: deviceclasses resourceclaims resourceslices devicetaintrules, group: resource.k8s.io}
- {verbs: list watch, resources: storageclasses csinodes csidrivers csistoragecapacities volumeattachments, group: storage.k8s.io}

{{- else if eq .name "resourcerecommender" }}
{{ include "moorage.permissions.workloads" (list "list watch" dict) }}
- {verbs: list watch, resources: resourcerecommends, group: recommendation.katalyst.kubewharf.io}
- {verbs: patch, resources: resourcerecommends/status, group: recommendation.katalyst.kubewharf.io}
{{ include "moorage.permissions.oomRecord" . }}
{{- end }}
{{- end }}

{{- /* Takes verbs, and arguments whose `resources` are written as resource.version.group. */}}
{{- define "moorage.permissions.workloads" -}}
- {verbs: list watch, resources: pods}
{{- range dig "resources" (list "deployments.v1.apps" "statefulsets.v1.apps" "daemonsets.v1.apps") (last .) }}
{{- $parts := splitn "." 3 . }}
- {verbs: {{ first $ }}, resources: {{ toJson $parts._0 }}, group: {{ $parts._2 | default "" | toJson }}}
{{- end }}
{{- end }}

{{- define "moorage.permissions.oomRecord" -}}
- {verbs: create, resources: configmaps, namespace: kube-system}
- {verbs: get patch, resources: configmaps, namespace: kube-system, name: oom-record}
{{- end }}
