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
#   - create the PodTemplate in examples/fence-ipmilan.yaml, without the policy in that file;
#   - read what the watchdog costs in docs/watchdog.md, and install the chart with agent.enabled=true.
apiVersion: noderecovery.dev/v1alpha1
kind: NodeRecoveryPolicy
metadata:
  name: bare-metal
spec:
  nodeSelector:
    matchExpressions:
      - {key: example.com/bmc, operator: Exists}
  # A server that is silent for this long is switched off, so set it above the time that yours take to reboot.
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
      # A BMC loses power with its server. This also proves most failures long before the grace period ends.
      - watchdog: {}
      - nodeSelector:
          matchLabels: {example.com/bmc: redfish}
        redfish:
          url: https://{node}-bmc.example.com
          secretName: bmc
          powerOnAfter: true
      - nodeSelector:
          matchLabels: {example.com/bmc: ipmi}
        job:
          podTemplate: fence-ipmilan
