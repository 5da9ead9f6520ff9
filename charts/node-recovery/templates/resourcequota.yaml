{{- $quotas := list (dict "name" (include "node-recovery.fullname" .) "namespace" .Release.Namespace "class" .Values.priorityClassName "pods" .Values.priorityClassQuota.pods) }}
{{- if (.Values.agent).enabled }}
{{- /* Room for several such DaemonSets on the largest cluster. */}}
{{- $quotas = append $quotas (dict "name" (include "node-recovery.agentName" .) "namespace" (include "node-recovery.agentNamespace" .) "class" .Values.agent.priorityClassName "pods" 100000) }}
{{- end }}
{{- range $quotas }}
{{- if and $.Values.priorityClassQuota.enabled (hasPrefix "system-" (.class | default "")) (ne .namespace "kube-system") }}
---
apiVersion: v1
kind: ResourceQuota
metadata:
  name: {{ .name | quote }}
  namespace: {{ .namespace | quote }}
  labels:
    {{- include "node-recovery.labels" $ | nindent 4 }}
spec:
  hard:
    pods: {{ int .pods | quote }}
  scopeSelector:
    matchExpressions:
      - scopeName: PriorityClass
        operator: In
        values: [{{ quote .class }}]
{{- end }}
{{- end }}
