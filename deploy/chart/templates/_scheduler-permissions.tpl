{{- /* Takes config.scheduler. */}}
{{- define "moorage.permissions.scheduler" -}}
- {verbs: list watch, resources: nodes}
- {verbs: get list watch, resources: pods}
- {verbs: create, resources: pods/binding}
- {verbs: patch, resources: pods/status}
{{ include "moorage.permissions.events" . }}
{{- $queued := list }}
{{- if hasKey . "volcano" }}
{{- $queued = .volcano.schedulerNames | default list }}
{{ include "moorage.permissions.queues" .volcano }}
{{- end }}
{{- range .profiles | default (list dict) }}
{{- /* The default profile gives way if its name is wanted for queues. */}}
{{- if not (has (.schedulerName | default "moorage") $queued) }}
{{ include "moorage.permissions.profile" (.plugins | default dict) }}
{{- end }}
{{- end }}
{{- end }}

{{- /* Takes a profile's changes to the default plugins. */}}
{{- define "moorage.permissions.profile" -}}
{{- $types := dict }}
{{- range splitList " " "VolumeRestrictions NodeVolumeLimits VolumeBinding VolumeZone PodTopologySpread InterPodAffinity DynamicResources DefaultPreemption Coscheduling CapacityScheduling" }}
{{- $_ := set $types . . }}
{{- end }}
{{- range $name, $plugin := . }}
{{- $plugin = $plugin | default dict }}
{{- $isOff := eq (toJson $plugin.enabled) "false" }}
{{- $_ := set $types $name (ternary "" ($plugin.type | default $name) $isOff) }}
{{- end }}
{{- range $types }}
{{ include "moorage.permissions.plugin" . }}
{{- end }}
{{- end }}

{{- define "moorage.permissions.plugin" -}}
{{- if eq . "VolumeRestrictions" }}
- {verbs: list watch, resources: persistentvolumeclaims}
{{- else if eq . "VolumeZone" }}
- {verbs: list watch, resources: persistentvolumeclaims persistentvolumes}
- {verbs: list watch, resources: storageclasses, group: storage.k8s.io}
{{- else if eq . "NodeVolumeLimits" }}
- {verbs: list watch, resources: persistentvolumeclaims persistentvolumes}
- {verbs: list watch, resources: storageclasses csinodes csidrivers volumeattachments, group: storage.k8s.io}
{{- else if eq . "VolumeBinding" }}
- {verbs: list watch patch, resources: persistentvolumeclaims persistentvolumes}
- {verbs: list watch, resources: storageclasses csinodes csidrivers csistoragecapacities, group: storage.k8s.io}
{{- else if eq . "PodTopologySpread" "SelectorSpread" }}
- {verbs: list watch, resources: services replicationcontrollers}
- {verbs: list watch, resources: replicasets statefulsets, group: apps}
{{- else if eq . "ServiceAffinity" }}
- {verbs: list watch, resources: services}
{{- else if eq . "InterPodAffinity" }}
- {verbs: list watch, resources: namespaces}
{{- else if eq . "DynamicResources" }}
- {verbs: list watch, resources: deviceclasses resourceslices devicetaintrules, group: resource.k8s.io}
- {verbs: get list watch create patch delete, resources: resourceclaims, group: resource.k8s.io}
- {verbs: patch, resources: resourceclaims/status resourceclaims/binding, group: resource.k8s.io}
{{- else if eq . "DefaultPreemption" }}
- {verbs: list watch, resources: poddisruptionbudgets, group: policy}
- {verbs: delete, resources: pods}
{{- else if eq . "Coscheduling" }}
- {verbs: list watch, resources: podgroups, group: scheduling.x-k8s.io}
- {verbs: list watch, resources: podgroups, group: scheduling.sigs.k8s.io}
- {verbs: delete, resources: pods}
- {verbs: get, resources: jobs, group: batch}
{{- else if eq . "CapacityScheduling" }}
- {verbs: list watch, resources: elasticquotas, group: scheduling.x-k8s.io}
- {verbs: list watch, resources: elasticquotas, group: scheduling.sigs.k8s.io}
{{- else if eq . "NodeResourceTopologyMatch" }}
- {verbs: list watch, resources: noderesourcetopologies, group: topology.node.k8s.io}
{{- else if has . (list "ReclaimedTaints" "NodeOvercommit") }}
- {verbs: list watch, resources: customnoderesources, group: node.katalyst.kubewharf.io}
{{- end }}
{{- end }}

{{- /* Takes config.scheduler.volcano. A reload of its conf may turn any plugin on. */}}
{{- define "moorage.permissions.queues" -}}
{{- $off := dict "enabled" false }}
{{ include "moorage.permissions.profile" (dict "Coscheduling" $off "CapacityScheduling" $off) }}
- {verbs: get, resources: jobs, group: batch}
- {verbs: get patch, resources: nodes}
- {verbs: patch, resources: pods}
- {verbs: list watch, resources: resourcequotas}
- {verbs: list watch, resources: priorityclasses, group: scheduling.k8s.io}
- {verbs: list watch update, resources: podgroups, group: scheduling.volcano.sh}
- {verbs: list watch create, resources: queues, group: scheduling.volcano.sh}
- {verbs: update, resources: queues/status, group: scheduling.volcano.sh}
- {verbs: list watch delete, resources: numatopologies, group: nodeinfo.volcano.sh}
- {verbs: list watch, resources: hypernodes, group: topology.volcano.sh}
{{- end }}

{{- /* Takes config.scheduler. */}}
{{- define "moorage.permissions.usage" -}}
{{- if eq (dig "volcano" "conf" "metrics" "type" "" .) "prometheus_adaptor" }}
- {verbs: get, resources: nodes/node_cpu_usage_avg nodes/node_memory_usage_avg, group: custom.metrics.k8s.io}
{{- end }}
{{- end }}
