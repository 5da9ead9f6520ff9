{{- if .Values.rbac.create }}
{{- $name := include "node-recovery.fullname" . }}
{{ include "node-recovery.boundRole" (dict "root" . "name" $name) }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, delete, patch]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [namespaces, persistentvolumes]
    verbs: [list, watch]
  # To stop following a pod that its owner no longer wants.
  - apiGroups: [apps]
    resources: [statefulsets, replicasets]
    verbs: [get]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get]
  # An Event about a pod's owner goes into that owner's namespace.
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  - apiGroups: [storage.k8s.io]
    resources: [volumeattachments]
    verbs: [list, watch, delete]
  - apiGroups: [noderecovery.dev]
    resources: [noderecoverypolicies]
    verbs: [list, watch]
  - apiGroups: [noderecovery.dev]
    resources: [noderecoverypolicies/status]
    verbs: [patch]
  - apiGroups: [noderecovery.dev]
    resources: [noderecoveries]
    verbs: [list, watch, create, patch, delete]
---
{{ include "node-recovery.boundRole" (dict "root" . "name" (print $name "-node-leases") "namespace" "kube-node-lease") }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch]
---
{{ include "node-recovery.boundRole" (dict "root" . "name" (print $name "-fencing") "namespace" .Release.Namespace) }}
rules:
  - apiGroups: [""]
    resources: [secrets, podtemplates]
    verbs: [get]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, create, delete]
{{- if .Values.leaderElection.enabled }}
---
{{ include "node-recovery.boundRole" (dict "root" . "name" (print $name "-leader") "namespace" .Release.Namespace) }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [node-recovery]
    verbs: [get, update]
  # RBAC cannot limit a create by name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
{{- end }}
{{- if .Values.rbac.aggregateToView }}
---
# Nothing is added to edit: whoever writes a policy can have pods force-deleted anywhere.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-view
  labels:
    {{- include "node-recovery.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [noderecovery.dev]
    resources: [noderecoverypolicies, noderecoveries, nodewatchdogs]
    verbs: [get, list, watch]
{{- end }}
{{- end }}
