{{- if and .Values.admissionPolicy.enabled (.Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy") }}
{{- $name := printf "%s-node-annotations" (include "node-recovery.fullname" .) }}
# A kubelet may edit its own Node, where the operator keeps its state and reads people's overrides.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "node-recovery.labels" . | nindent 4 }}
spec:
  # Otherwise a kubelet could get through by making the check run over its cost limit.
  failurePolicy: Fail
  # The defaults are spelled out, or Argo CD could take the API server's additions for a change.
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [nodes, nodes/status]
        scope: "*"
  matchConditions:
    - name: from-a-kubelet
      expression: "has(request.userInfo.groups) && 'system:nodes' in request.userInfo.groups"
  variables:
    - name: before
      expression: "oldObject != null && has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {}"
    - name: after
      expression: "has(object.metadata.annotations) ? object.metadata.annotations : {}"
  validations:
    - expression: >-
        variables.after.all(key, !key.startsWith('noderecovery.dev/')
        || (key in variables.before && variables.before[key] == variables.after[key])
        || (request.operation == 'CREATE' && key == 'noderecovery.dev/exclude'))
      message: a kubelet may not add or change annotations that start with noderecovery.dev/
      reason: Forbidden
    - expression: >-
        variables.before.all(key, !key.startsWith('noderecovery.dev/') || key in variables.after)
      message: a kubelet may not remove annotations that start with noderecovery.dev/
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
