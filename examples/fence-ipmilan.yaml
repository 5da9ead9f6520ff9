# Fences over IPMI with ClusterLabs' fence_ipmilan.
# Setup: docs/guides.md#servers-with-only-ipmi
apiVersion: v1
kind: PodTemplate
metadata:
  name: fence-ipmilan
  namespace: node-recovery
template:
  spec:
    restartPolicy: Never
    # The node's own resolver, as the cluster's DNS may have died with the node that is to be fenced.
    dnsPolicy: Default
    automountServiceAccountToken: false
    securityContext:
      runAsNonRoot: true
      runAsUser: 65532
      runAsGroup: 65532
      seccompProfile: {type: RuntimeDefault}
    containers:
      - name: agent
        image: registry.example.com/platform/fence-agents:4
        env:
          # The operator sets NODE_NAME and NODE_PROVIDER_ID.
          - {name: BMC_HOST, value: $(NODE_NAME)-bmc.example.com}
          - name: BMC_USERNAME
            valueFrom: {secretKeyRef: {name: ipmi, key: username}}
          # ipmitool -E reads this. Given a password, the agent would put it on ipmitool's command line.
          - name: IPMI_PASSWORD
            valueFrom: {secretKeyRef: {name: ipmi, key: password}}
        command:
          - sh
          - -ec
          - |
            printf '#!/bin/sh\nexec ipmitool "$@" -E\n' >/tmp/ipmitool
            chmod +x /tmp/ipmitool
            exec fence_ipmilan --action=off --lanplus --ip="$BMC_HOST" --username="$BMC_USERNAME" \
              --ipmitool-path=/tmp/ipmitool
        resources:
          requests: {cpu: 10m, memory: 32Mi}
          limits: {memory: 128Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts:
          - {name: tmp, mountPath: /tmp}
    volumes:
      - {name: tmp, emptyDir: {}}
---
apiVersion: noderecovery.dev/v1alpha1
kind: NodeRecoveryPolicy
metadata:
  name: ipmi
spec:
  mode: Observe   # change to Enforce when you agree with what it would do
  # A Job cannot switch a server on again, so set this above the time that yours take to reboot.
  gracePeriod: 10m
  fencing:
    methods:
      # A BMC loses power with its server. This also proves most failures long before the grace period ends.
      - watchdog: {}
      - job: {podTemplate: fence-ipmilan, timeout: 2m}
