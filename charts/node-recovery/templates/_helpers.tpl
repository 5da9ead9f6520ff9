{{- define "node-recovery.fullname" -}}
{{- $name := ternary .Release.Name (printf "%s-node-recovery" .Release.Name) (contains "node-recovery" .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "node-recovery.serviceAccountName" -}}
{{- if .Values.serviceAccount.create -}}
{{- .Values.serviceAccount.name | default (include "node-recovery.fullname" .) -}}
{{- else -}}
{{- required "set serviceAccount.name when serviceAccount.create is false" .Values.serviceAccount.name -}}
{{- end -}}
{{- end -}}

{{- define "node-recovery.agentName" -}}
{{ include "node-recovery.fullname" . | trunc 57 | trimSuffix "-" }}-agent
{{- end -}}

{{- define "node-recovery.agentNamespace" -}}
{{ .Values.agent.namespace | default .Release.Namespace }}
{{- end -}}

{{- define "node-recovery.selectorLabels" -}}
app.kubernetes.io/name: node-recovery
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "node-recovery.labels" -}}
{{ include "node-recovery.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" | trunc 63 | quote }}
{{- end -}}

{{- define "node-recovery.image" -}}
{{- if .Values.image.digest -}}
{{ .Values.image.repository }}@{{ .Values.image.digest }}
{{- else -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end -}}
{{- end -}}

{{/*
The labels and annotations of the agents' account and roles. An agent needs those to disarm, and Helm,
Argo CD and Flux would delete them while it is still stopping.
*/}}
{{- define "node-recovery.keptForAgents" -}}
labels:
  {{- include "node-recovery.labels" . | nindent 2 }}
  app.kubernetes.io/component: agent-access
annotations:
  helm.sh/resource-policy: keep
  argocd.argoproj.io/sync-options: Prune=false,Delete=false
  argocd.argoproj.io/compare-options: IgnoreExtraneous
  kustomize.toolkit.fluxcd.io/prune: disabled
{{- end -}}

{{/*
A binding, then the head of its role, which the caller follows with rules. Takes root, name, and
namespace unless the role is cluster-wide. It binds the operator, or with forAgent the agent.
*/}}
{{- define "node-recovery.boundRole" -}}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) -}}
{{- $metadata := dict "name" .name "labels" (include "node-recovery.labels" .root | fromYaml) -}}
{{- if .forAgent }}{{ $_ := merge $metadata (include "node-recovery.keptForAgents" .root | fromYaml) }}{{ end -}}
{{- with .namespace }}{{ $_ := set $metadata "namespace" . }}{{ end -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ .name | quote }}
subjects:
  - kind: ServiceAccount
    {{- if .forAgent }}
    name: {{ include "node-recovery.agentName" .root | quote }}
    namespace: {{ include "node-recovery.agentNamespace" .root | quote }}
    {{- else }}
    name: {{ include "node-recovery.serviceAccountName" .root | quote }}
    namespace: {{ .root.Release.Namespace | quote }}
    {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
{{- end -}}
