# Nodes that are virtual machines on Proxmox VE, and are named like their VMs.
#
# Before you apply it:
#   - set the addresses, and create the token and the Secret proxmox as in docs/proxmox.md;
#   - read what the watchdog costs in docs/watchdog.md, give each VM a watchdog device, and install
#     the chart with agent.enabled=true.
apiVersion: noderecovery.dev/v1alpha1
kind: NodeRecoveryPolicy
metadata:
  name: proxmox
spec:
  mode: Enforce
  # Set this above the time that one of your nodes takes to reboot.
  gracePeriod: 2m
  fencing:
    methods:
      - proxmox:
          urls: [https://192.0.2.11:8006, https://192.0.2.12:8006, https://192.0.2.13:8006]
          secretName: proxmox
          powerOnAfter: true
      # Proxmox VE can say nothing about a VM whose host has lost power.
      - watchdog: {}
