# Servers with Redfish BMCs, older ones with only IPMI, and Rook-Ceph volumes.
# Setup: docs/guides.md#racks-with-bmcs-and-ceph
apiVersion: noderecovery.dev/v1alpha1
kind: NodeRecoveryPolicy
metadata:
  name: bare-metal
spec:
  mode: Observe   # change to Enforce when you agree with what it would do
  nodeSelector:
    matchExpressions:
      - {key: example.com/bmc, operator: Exists}
  # Set this above the time that one of your servers takes to reboot.
  gracePeriod: 10m
  taint:
    # Rook asks for both effects.
    addNoExecute: true
  release:
    # A node that was not power cycled still has its old Ceph mounts.
    requireReboot: true
    # Rook lifts the blocklist only after five minutes. Until then the node cannot mount a volume.
    stableFor: 5m
  fencing:
    maxPoweredOff: 1
    methods:
      # A BMC loses power with its server. The gate needs none, and gives proof within seconds.
      - gate: {}
      - nodeSelector:
          matchLabels: {example.com/bmc: redfish}
        redfish:
          url: https://{node}-bmc.example.com
          secretName: bmc
      - nodeSelector:
          matchLabels: {example.com/bmc: ipmi}
        job:
          podTemplate: fence-ipmilan
