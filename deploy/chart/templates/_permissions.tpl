{{- /*
What the release needs, as a YAML list of {verbs, resource, group, namespace, name}. The rules are in
permissions.yaml, which is generated. These templates only pick those that the configuration calls for.
*/}}
{{- define "moorage.permissions" -}}
{{- $table := .Files.Get "permissions.yaml" | fromYaml }}
{{- $config := include "moorage.config" . | fromYaml }}
{{- $work := include "moorage.permissions.controllers" (list $table ($config.controllers | default dict)) }}
{{- if dig "scheduler" "enabled" true $config }}
  {{- $work = print $work "\n" (include "moorage.permissions.scheduler" (list $table $config)) }}
{{- end }}
{{- if include "moorage.onlyWatches" $config }}
  {{- range $rule := fromYamlArray $work }}
    {{- with regexFindAll (join "|" $table.reads) $rule.verbs -1 }}
- {{ set $rule "verbs" (join " " .) | toJson }}
    {{- end }}
  {{- end }}
{{- else }}
{{ $work }}
{{ include "moorage.permissions.cases" (list $table.election $config.leaderElection) }}
{{- end }}
{{- range append ($config.serving.extraListeners | default list) $config.serving }}
  {{- if and .port (ne (.access | default "") "open") }}
{{ include "moorage.permissions.cases" (list $table.authorizedPort $config.serving) }}
  {{- end }}
{{- end }}
{{- end }}

{{- /* Takes the table and the configuration. */}}
{{- define "moorage.permissions.scheduler" -}}
{{- $table := first . }}
{{- $config := last . }}
{{- $settings := $config.scheduler | default dict }}
{{- $cases := $table.scheduler }}
{{- if hasKey $settings "volcano" }}{{ $cases = concat $cases $table.queues }}{{ end }}
{{- if $settings.queues }}
  {{- $cases = concat $cases $table.ownQueues }}
{{ include "moorage.permissions.cases" (list $table.recentUse $config.leaderElection) }}
{{- end }}
{{- range $settings.profiles | default (list dict) }}
  {{- /* The default profile gives way if its name is wanted for queues. */}}
  {{- if not (has (.schedulerName | default "moorage") (dig "volcano" "schedulerNames" list $settings)) }}
    {{- $types := dict }}
    {{- range $table.defaultPlugins }}{{ $_ := set $types . . }}{{ end }}
    {{- if $settings.queues }}{{ range $table.pluginsWithQueues }}{{ $_ := set $types . . }}{{ end }}{{ end }}
    {{- range $name, $plugin := .plugins }}
      {{- $plugin = $plugin | default dict }}
      {{- $isOff := eq (toJson $plugin.enabled) "false" }}
      {{- $_ := set $types $name (ternary "" ($plugin.type | default $name) $isOff) }}
    {{- end }}
    {{- range $types }}{{ $cases = concat $cases (dig . list $table.plugins) }}{{ end }}
    {{- if $settings.queues }}{{ range $types }}{{ $cases = concat $cases (dig . list $table.pluginsInQueues) }}{{ end }}{{ end }}
  {{- end }}
{{- end }}
{{ include "moorage.permissions.cases" (list $cases $config) }}
{{- end }}

{{- /* Takes the table and config.controllers. The first `name` or `-name` decides, and `*` adds the defaults. */}}
{{- define "moorage.permissions.controllers" -}}
{{- $table := first . }}
{{- $section := last . }}
{{- $scope := $section.scope | default "own" }}
{{- $run := dig "run" (list "*") $section }}
{{- $choices := without $run "*" }}
{{- range $name, $controller := $table.controllers }}
  {{- if and (has "*" $run) (has (dig "settings" $name "scope" $scope $section) ($controller.runsByDefaultIn | default list)) }}
    {{- $choices = append $choices $name }}
  {{- end }}
{{- end }}
{{- $decided := dict }}
{{- range $choices }}
  {{- $name := trimPrefix "-" . }}
  {{- if and (eq $name .) (not (hasKey $decided $name)) }}
    {{- $controller := dig $name $table.usersController $table.controllers }}
    {{- $settings := dict "scope" $scope "args" ($controller.defaultArgs | default dict | deepCopy) }}
    {{- include "moorage.overlay" (list $settings (dig "settings" $name dict $section)) }}
{{ include "moorage.permissions.cases" (list $controller.cases $settings) }}
  {{- end }}
  {{- $_ := set $decided $name true }}
{{- end }}
{{- end }}

{{- /* Takes cases of the table, and the settings that their paths start at. */}}
{{- define "moorage.permissions.cases" -}}
{{- $settings := last . }}
{{- range first . }}
  {{- $applies := true }}
  {{- range .when }}{{ if not (include "moorage.permissions.holds" (list . $settings)) }}{{ $applies = false }}{{ end }}{{ end }}
  {{- range .unless }}{{ if include "moorage.permissions.holds" (list . $settings) }}{{ $applies = false }}{{ end }}{{ end }}
  {{- if $applies }}
    {{- range .rules }}
{{ include "moorage.permissions.rule" (list . $settings) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}

{{- /* Takes a condition and settings. */}}
{{- define "moorage.permissions.holds" -}}
{{- $parts := splitList "=" (first .) }}
{{- $value := include "moorage.permissions.setting" (list (first $parts) (last .)) | fromJsonArray | first }}
{{- if ternary $value (eq (toString $value) (last $parts)) (eq (len $parts) 1) }}true{{ end }}
{{- end }}

{{- /* Takes a rule and settings, and fills in each `$path`. A list gives a rule for each item. */}}
{{- define "moorage.permissions.rule" -}}
{{- $rule := first . | deepCopy }}
{{- $list := "" }}
{{- range $key, $text := first . }}
  {{- if hasPrefix "$" $text }}
    {{- $path := regexFind "[\\w.]+" $text }}
    {{- $value := include "moorage.permissions.setting" (list $path (last $)) | fromJsonArray | first }}
    {{- with trimPrefix (print "$" $path) $text }}{{ $value = print $value . }}{{ end }}
    {{- $_ := set $rule $key $value }}
    {{- if kindIs "slice" $value }}{{ $list = $key }}{{ end }}
  {{- end }}
{{- end }}
{{- if not $list }}
- {{ toJson $rule }}
{{- else }}
  {{- range get $rule $list }}
    {{- $_ := set $rule $list . }}
    {{- if eq $list "resource" }}
      {{- /* It is written as resource.version.group. */}}
      {{- $parts := splitn "." 3 . }}
      {{- $_ := set (set $rule "resource" $parts._0) "group" ($parts._2 | default "") }}
    {{- end }}
- {{ toJson $rule }}
  {{- end }}
{{- end }}
{{- end }}

{{- /* Takes a path and settings. The value comes in a JSON list, since a template gives only text. */}}
{{- define "moorage.permissions.setting" -}}
{{- $value := last . }}
{{- range splitList "." (first .) }}{{ $value = get ($value | default dict) . }}{{ end }}
{{- toJson (list $value) }}
{{- end }}
