# Three small nodes with no BMC.
# Setup: docs/guides.md#three-small-nodes-with-no-bmc
apiVersion: noderecovery.dev/v1alpha1
kind: NodeRecoveryPolicy
metadata:
  name: edge
spec:
  mode: Observe   # change to Enforce when you agree with what it would do
  # Set this above the time that one of your nodes takes to reboot.
  gracePeriod: 5m
  fencing:
    methods:
      - watchdog:
          # A node that is cut off for this long resets itself.
          isolationTimeout: 30s
  release:
    # Power and links at a small site often fail again just after they return.
    stableFor: 2m
