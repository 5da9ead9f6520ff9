# Nodes that are virtual machines on Proxmox VE.
# Setup: docs/guides.md#virtual-machines-on-proxmox-ve
apiVersion: noderecovery.dev/v1alpha1
kind: NodeRecoveryPolicy
metadata:
  name: proxmox
spec:
  mode: Observe   # change to Enforce when you agree with what it would do
  # Set this above the time that one of your nodes takes to reboot.
  gracePeriod: 2m
  fencing:
    methods:
      - proxmox:
          urls: [https://192.0.2.11:8006, https://192.0.2.12:8006, https://192.0.2.13:8006]
          secretName: proxmox
      # Proxmox VE can say nothing about a VM whose host has lost power.
      - watchdog: {}
