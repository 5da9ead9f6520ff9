# Pods that CloudNativePG, Strimzi and KubeVirt run without a StatefulSet.
# Setup: docs/guides.md#other-operators
apiVersion: noderecovery.dev/v1alpha1
kind: NodeRecoveryPolicy
metadata:
  name: operator-owned-pods
spec:
  mode: Observe   # change to Enforce when you agree with what it would do
  pods:
    # This list replaces the default, so StatefulSet is in it too.
    forceDeleteOwners:
      - StatefulSet
      - Cluster.postgresql.cnpg.io
      - StrimziPodSet.core.strimzi.io
      - VirtualMachineInstance.kubevirt.io
    # A node that runs a virtual machine is never recovered on the timer.
    requireProof:
      matchLabels:
        kubevirt.io: virt-launcher
