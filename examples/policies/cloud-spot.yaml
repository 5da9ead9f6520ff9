# A cloud with spot nodes.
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
      # A reclaimed instance's Node is deleted. `kubectl delete node` looks the same, so this
      # counts only for spot nodes. Use the label that your provider gives them.
      - nodeDeleted: {}
        nodeSelector:
          matchLabels: {karpenter.sh/capacity-type: spot}
