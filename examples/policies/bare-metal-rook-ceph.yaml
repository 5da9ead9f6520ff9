# Servers with Redfish BMCs, older ones with only IPMI, and Rook-Ceph volumes.
#
# The taint alone does not fence Ceph. Rook blocklists a tainted node only with network fencing,
# which is off by default. Without it, a database also waits until Ceph drops the old node's watch
# on its image, after 30 s.
#
# Before you apply it:
#   - deploy the CSI-Addons controller;
#   - set spec.deployCsiAddons and spec.enableFencing to true on the Driver
#     rook-ceph.rbd.csi.ceph.com, and then restart the pods that have volumes, since the driver
#     learns a client's address when it mounts the volume;
#   - label each server example.com/bmc=redfish or example.com/bmc=ipmi;
#   - set the addresses, and create the Secret bmc as in docs/fencing.md;
#   - create the PodTemplate in examples/fence-ipmilan.yaml, without the policy in that file.
apiVersion: noderecovery.dev/v1alpha1
kind: NodeRecoveryPolicy
metadata:
  name: bare-metal
spec:
  nodeSelector:
    matchExpressions:
      - {key: example.com/bmc, operator: Exists}
  gracePeriod: 1m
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
      - nodeSelector:
          matchLabels: {example.com/bmc: redfish}
        redfish:
          url: https://{node}-bmc.example.com/redfish/v1/Systems/1
          # Vendors name the system differently.
          nodes:
            worker-7: https://worker-7-bmc.example.com/redfish/v1/Systems/System.Embedded.1
          secretName: bmc
      - nodeSelector:
          matchLabels: {example.com/bmc: ipmi}
        job:
          podTemplate: fence-ipmilan
