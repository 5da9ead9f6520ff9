{{- /* Templates rather than the crds folder, which helm upgrade never touches. */}}
{{- if .Values.crds.enabled }}
{{- range $path, $_ := .Files.Glob "files/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- /* NodeWatchdogs come and go with the agents, so that none is left to say that its node is armed. */}}
{{- $ofAgents := eq $crd.spec.names.kind "NodeWatchdog" }}
{{- $metadata := dict "labels" (include "node-recovery.labels" $ | fromYaml) }}
{{- if and $.Values.crds.keep (not $ofAgents) }}
{{- $_ := set $metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
{{- end }}
{{- if or (not $ofAgents) ($.Values.agent).enabled }}
---
{{ merge $crd (dict "metadata" $metadata) | toYaml }}
{{- end }}
{{- end }}
{{- end }}
