{{/* Where the replicas run, so that one outlives any single node. */}}
{{- define "node-recovery.placement" -}}
tolerations:
  - key: node-role.kubernetes.io/control-plane
    operator: Exists
    effect: NoSchedule
  # OpenShift's control-plane nodes have this older taint.
  - key: node-role.kubernetes.io/master
    operator: Exists
    effect: NoSchedule
  # Only the operator removes this taint, so it must be able to start when every node has it.
  - key: node.kubernetes.io/out-of-service
    operator: Exists
    effect: NoSchedule
  {{- range list "unreachable" "not-ready" }}
  - key: node.kubernetes.io/{{ . }}
    operator: Exists
    effect: NoExecute
    tolerationSeconds: {{ int $.Values.nodeFailureTolerationSeconds }}
  {{- end }}
  {{- with .Values.tolerations }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- with .Values.nodeSelector }}
nodeSelector:
  {{- toYaml . | nindent 2 }}
{{- end }}
affinity:
  {{- with .Values.affinity }}
  {{- toYaml . | nindent 2 }}
  {{- else }}
  nodeAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        preference:
          matchExpressions:
            - key: node-role.kubernetes.io/control-plane
              operator: Exists
  podAntiAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        podAffinityTerm:
          topologyKey: topology.kubernetes.io/zone
          labelSelector:
            matchLabels:
              {{- include "node-recovery.selectorLabels" . | nindent 14 }}
  {{- end }}
topologySpreadConstraints:
  {{- with .Values.topologySpreadConstraints }}
  {{- toYaml . | nindent 2 }}
  {{- else }}
  # Binding, so that the liking for a lone control-plane node cannot put both replicas on it.
  # Unlike required anti-affinity, it still lets both run when only one node is usable.
  - topologyKey: kubernetes.io/hostname
    maxSkew: 1
    whenUnsatisfiable: DoNotSchedule
    nodeTaintsPolicy: Honor
    matchLabelKeys: [pod-template-hash]
    labelSelector:
      matchLabels:
        {{- include "node-recovery.selectorLabels" . | nindent 8 }}
  {{- end }}
{{- end -}}
