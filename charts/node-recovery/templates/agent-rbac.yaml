{{- if (.Values.agent).enabled }}
{{- $name := include "node-recovery.agentName" . }}
{{- $namespace := include "node-recovery.agentNamespace" . }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name | quote }}
  namespace: {{ $namespace | quote }}
  {{- include "node-recovery.keptForAgents" . | nindent 2 }}
{{- if .Values.rbac.create }}
---
{{- /* Each namespace has its own, so that agents which move keep their permissions until they have stopped. */}}
{{- $forAgents := printf "%s-in-%s" $name $namespace }}
{{ include "node-recovery.boundRole" (dict "root" . "name" $forAgents "forAgent" true) }}
rules:
  - apiGroups: [noderecovery.dev]
    resources: [nodewatchdogs]
    verbs: [get, list, watch]
  - apiGroups: [noderecovery.dev]
    resources: [nodewatchdogs/status]
    verbs: [update]
  # The API server's addresses, which a closed gate lets through.
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    resourceNames: [kubernetes]
    verbs: [get]
  # To be sure that the CRD has gone.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [nodewatchdogs.noderecovery.dev]
    verbs: [get]
---
{{ include "node-recovery.boundRole" (dict "root" . "name" $name "namespace" $namespace "forAgent" true) }}
rules:
  # To tell a shutdown of its node from the deletion of its pod.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get]
---
{{ include "node-recovery.boundRole" (dict "root" . "name" $forAgents "namespace" .Release.Namespace "forAgent" true) }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [node-recovery-agent-key]
    verbs: [get]
---
{{- $forOperator := printf "%s-watchdogs" (include "node-recovery.fullname" .) }}
{{ include "node-recovery.boundRole" (dict "root" . "name" $forOperator) }}
rules:
  - apiGroups: [noderecovery.dev]
    resources: [nodewatchdogs]
    verbs: [get, list, watch, create, patch]
  # To name a webhook that could block the agents' writes.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [list]
---
{{ include "node-recovery.boundRole" (dict "root" . "name" $forOperator "namespace" .Release.Namespace) }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [node-recovery-agent-key]
    verbs: [patch]
{{- end }}
{{- if and .Values.admissionPolicy.enabled (.Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy") }}
---
# RBAC cannot tell one agent from another, but a pod's token names its node.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "node-recovery.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  # The defaults are spelled out, or Argo CD could take the API server's additions for a change.
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - apiGroups: [noderecovery.dev]
        apiVersions: ["*"]
        operations: [UPDATE]
        resources: [nodewatchdogs/status]
        scope: "*"
  matchConditions:
    # In any namespace, because the account of agents that have moved is kept.
    - name: from-an-agent
      expression: "request.userInfo.username.matches('^system:serviceaccount:[^:]+:{{ $name }}$')"
  validations:
    - expression: >-
        request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([]) == [object.metadata.name]
      message: an agent may write only the NodeWatchdog of its own node
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "node-recovery.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
{{- end }}
