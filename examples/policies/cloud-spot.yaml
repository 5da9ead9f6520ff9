# A cloud, with or without spot nodes. A reclaimed instance needs no method.
# Setup: docs/guides.md#a-cloud
apiVersion: noderecovery.dev/v1alpha1
kind: NodeRecoveryPolicy
metadata:
  name: cloud
spec:
  mode: Observe   # change to Enforce when you agree with what it would do
  fencing:
    methods:
      - cloudShutdownTaint: {}
