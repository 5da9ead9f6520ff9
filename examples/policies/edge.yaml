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
      - gate:
          # A node that is cut off for this long stops its own traffic, and its pods move.
          # Longhorn goes on with the local replica alone after 8 s, so this is shorter.
          isolationTimeout: 5s
  release:
    # Power and links at a small site often fail again just after they return.
    stableFor: 2m
