# The operator, from the chart in your copy of this repository. Set the url and the image.
apiVersion: v1
kind: Namespace
metadata:
  name: node-recovery
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata:
  name: node-recovery
  namespace: node-recovery
spec:
  interval: 1h
  url: https://git.example.com/platform/node-recovery.git
  ref:
    branch: main
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: node-recovery
  namespace: node-recovery
spec:
  interval: 1h
  chart:
    spec:
      chart: ./charts/node-recovery
      # By default, Flux ignores changes to the chart and its CRDs until the chart's version changes.
      reconcileStrategy: Revision
      sourceRef:
        kind: GitRepository
        name: node-recovery
  values:
    image:
      repository: registry.example.com/platform/node-recovery
