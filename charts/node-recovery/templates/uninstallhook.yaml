{{- if .Values.uninstallHook.enabled }}
{{- $name := printf "%s-cleanup" (include "node-recovery.fullname" . | trunc 55 | trimSuffix "-") }}
{{- /* Not the operator's selector labels, or its Service and disruption budget would count the pod. */}}
{{- $labels := set (include "node-recovery.labels" . | fromYaml) "app.kubernetes.io/name" "node-recovery-cleanup" }}
{{- /*
After the delete, no operator taints a node behind the hook's back, and a hook that fails blocks
nothing. That takes roles of its own, and the CRDs. Without them it runs first, as the operator.
*/}}
{{- $afterwards := and .Values.rbac.create (or .Values.crds.keep (not .Values.crds.enabled)) }}
{{- if $afterwards }}
{{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-weight" "-1" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded,hook-failed" }}
{{- $metadata := dict "name" $name "labels" $labels "annotations" $hook }}
{{- $forLeases := merge (dict "namespace" "kube-node-lease") $metadata }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- merge (dict "namespace" .Release.Namespace) $metadata | toYaml | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, patch]
  - apiGroups: [""]
    resources: [pods, namespaces, persistentvolumes]
    verbs: [list]
  - apiGroups: [storage.k8s.io]
    resources: [volumeattachments]
    verbs: [list]
  - apiGroups: [noderecovery.dev]
    resources: [noderecoverypolicies]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- toYaml $forLeases | nindent 2 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, watch]
{{- range $kind, $of := dict "ClusterRole" $metadata "Role" $forLeases }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $of | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $name | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ $name | quote }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- toYaml $labels | nindent 4 }}
  annotations:
    helm.sh/hook: {{ ternary "post-delete" "pre-delete" $afterwards }}
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  backoffLimit: 1
  # Ends the wait for a pod that cannot be scheduled or pulled.
  activeDeadlineSeconds: {{ int .Values.uninstallHook.deadlineSeconds }}
  # Its log names the nodes that it left tainted.
  ttlSecondsAfterFinished: 3600
  template:
    metadata:
      labels:
        {{- merge dict $labels (.Values.podLabels | default dict) | toYaml | nindent 8 }}
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 5
      serviceAccountName: {{ ternary $name (include "node-recovery.serviceAccountName" .) $afterwards | quote }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.podSecurityContext }}
      securityContext:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: cleanup
          image: {{ include "node-recovery.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [cleanup, --yes, --exit-zero]
          terminationMessagePolicy: FallbackToLogsOnError
          {{- with .Values.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- with .Values.securityContext }}
          securityContext:
            {{- toYaml . | nindent 12 }}
          {{- end }}
      tolerations:
        - key: node-role.kubernetes.io/control-plane
          operator: Exists
          effect: NoSchedule
        - key: node-role.kubernetes.io/master
          operator: Exists
          effect: NoSchedule
        # With either effect. A node that is still dead has other taints, which keep the pod off.
        - key: node.kubernetes.io/out-of-service
          operator: Exists
        {{- with .Values.tolerations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector:
        {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
