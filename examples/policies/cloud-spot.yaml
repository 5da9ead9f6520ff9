# A cloud with spot nodes. The cloud controller gives the proof, so no credentials are needed.
# A node that hangs while its instance still runs is held until you stop the instance. That works on
# AWS, but not on every cloud: see the table of providers in docs/fencing.md.
apiVersion: noderecovery.dev/v1alpha1
kind: NodeRecoveryPolicy
metadata:
  name: cloud
spec:
  fencing:
    methods:
      - cloudShutdownTaint: {}
      # A reclaimed instance's Node is deleted. `kubectl delete node` looks the same, so this
      # counts only for spot nodes. Use the label that your provider gives them.
      - nodeDeleted: {}
        nodeSelector:
          matchLabels: {karpenter.sh/capacity-type: spot}
