{{- if (.Values.agent).enabled }}
{{- /* Not the operator's selector labels, or its Service and disruption budget would count these pods. */}}
{{- $labels := set (include "node-recovery.labels" . | fromYaml) "app.kubernetes.io/name" "node-recovery-agent" }}
{{- $device := .Values.agent.device }}
{{- $isEmulated := and $device (not (hasPrefix "/dev/" $device)) }}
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
  # Any number may go at once, because an agent stays until the nodes that need it as a witness have disarmed.
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: {{ .Values.agent.maxUnavailable | default "51%" }}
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
      # In a PID namespace of its own, a reboot would end only the agent.
      hostPID: true
      # An agent disarms only once the API server has stored that, and one that is killed first stops its
      # node. So it gets a year, and has no liveness probe.
      terminationGracePeriodSeconds: 31536000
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
          command: [/usr/local/bin/node-recovery-agent]
          args:
            - --node=$(NODE_NAME)
            - --address=$(NODE_IP)
            - --port={{ int .Values.agent.port }}
            {{- if $device }}
            - {{ printf "--device=%s" $device | quote }}
            {{- end }}
            - --bpf-dir=/run/bpf
            - --pod={{ include "node-recovery.agentNamespace" . }}/$(POD_NAME)
            - --shutdown-timeout={{ .Values.agent.shutdownTimeout | default "2m" }}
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
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: RUST_LOG
              value: {{ quote .Values.log.level }}
            # Otherwise glibc keeps the megabytes that it takes to load the gate. Of locked memory,
            # it can give back only that of its main arena.
            - name: GLIBC_TUNABLES
              value: glibc.malloc.arena_max=1:glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0:glibc.malloc.trim_threshold=131072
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
            {{- if $device }}
            # Kubernetes lets no other container open a device of the host, and the device belongs to root.
            privileged: true
            {{- else }}
            # To load the gate, attach it, lock the agent in memory, and reboot on an order.
            capabilities:
              drop: [ALL]
              add: [BPF, NET_ADMIN, IPC_LOCK, SYS_BOOT]
            allowPrivilegeEscalation: false
            seccompProfile:
              type: RuntimeDefault
            # SELinux lets no ordinary container load a BPF program.
            seLinuxOptions:
              type: spc_t
            {{- end }}
            runAsUser: 0
            readOnlyRootFilesystem: true
          volumeMounts:
            - name: state
              mountPath: /run/node-recovery
            # AppArmor's default profile forbids writes under /sys/fs.
            - name: bpf
              mountPath: /run/bpf
            {{- if $isEmulated }}
            - name: emulator
              mountPath: {{ dir .Values.agent.device | quote }}
              readOnly: true
            {{- end }}
      volumes:
        # It outlasts the pod, and not the boot.
        - name: state
          hostPath:
            path: /run/node-recovery
            type: DirectoryOrCreate
        - name: bpf
          hostPath:
            path: /sys/fs/bpf
        {{- if $isEmulated }}
        - name: emulator
          hostPath:
            path: {{ dir .Values.agent.device | quote }}
            type: Directory
        {{- end }}
{{- end }}
