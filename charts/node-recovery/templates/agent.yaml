{{- if (.Values.agent).enabled }}
{{- /* Not the operator's selector labels, or its Service and disruption budget would count these pods. */}}
{{- $labels := set (include "node-recovery.labels" . | fromYaml) "app.kubernetes.io/name" "node-recovery-agent" }}
{{- $isEmulated := not (hasPrefix "/dev/" .Values.agent.device) }}
# The operator puts the key in. It goes with the agents, so that no status that they leave is ever proof.
apiVersion: v1
kind: Secret
metadata:
  name: node-recovery-agent-key
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- toYaml $labels | nindent 4 }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "node-recovery.agentName" . | quote }}
  namespace: {{ include "node-recovery.agentNamespace" . | quote }}
  labels:
    {{- toYaml $labels | nindent 4 }}
spec:
  # One witness at a time is away, and each has some seconds to start before the next goes.
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 1
  minReadySeconds: 5
  selector:
    matchLabels:
      {{- pick $labels "app.kubernetes.io/name" "app.kubernetes.io/instance" | toYaml | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge dict $labels (.Values.podLabels | default dict) | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "node-recovery.agentName" . | quote }}
      # Witnesses must not depend on the network plugin or on cluster DNS.
      hostNetwork: true
      dnsPolicy: Default
      # As process 1, the agent would never get a SIGTERM that came while it was starting.
      shareProcessNamespace: true
      # An agent disarms only once the API server has stored that, and one that is killed first resets its
      # node. For the same reason it has no liveness probe.
      terminationGracePeriodSeconds: 86400
      {{- with .Values.agent.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.agent.nodeSelector }}
      nodeSelector:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      tolerations:
        - operator: Exists
      containers:
        - name: agent
          image: {{ include "node-recovery.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - agent
            - --node=$(NODE_NAME)
            - --address=$(NODE_IP)
            - --port={{ int .Values.agent.port }}
            - {{ printf "--device=%s" .Values.agent.device | quote }}
            - --namespace={{ .Release.Namespace }}
            - --log-format={{ .Values.log.format }}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: NODE_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.hostIP
            - name: RUST_LOG
              value: {{ quote .Values.log.level }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: witness
              containerPort: {{ int .Values.agent.port }}
              protocol: UDP
          terminationMessagePolicy: FallbackToLogsOnError
          {{- with .Values.agent.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            # Kubernetes lets no other container open a device of the host, and the device belongs to root.
            privileged: true
            runAsUser: 0
            readOnlyRootFilesystem: true
          {{- if $isEmulated }}
          volumeMounts:
            - name: emulator
              mountPath: {{ dir .Values.agent.device | quote }}
              readOnly: true
      volumes:
        - name: emulator
          hostPath:
            path: {{ dir .Values.agent.device | quote }}
            type: Directory
          {{- end }}
{{- end }}
