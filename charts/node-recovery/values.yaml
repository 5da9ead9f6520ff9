image:
  # No image is published. This is the name of a local build of the Dockerfile: load that onto
  # your nodes, or push it to your registry and name it here.
  repository: node-recovery
  # Empty means the chart's appVersion.
  tag: ""
  # sha256:..., used in place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The node that dies may be the operator's own, so a standby waits on another.
replicaCount: 2
leaderElection:
  # Off is allowed with at most one replica.
  enabled: true

log:
  # json or text.
  format: json
  # A RUST_LOG filter, such as info,node_recovery=debug.
  level: info

# The operator's limit on its own requests to the API server.
kubeApi:
  qps: 200
  burst: 400

crds:
  # Install the CRDs, and upgrade them with the chart.
  enabled: true
  # Leave those of policies and records at uninstall, since a CRD takes its objects with it.
  # That of NodeWatchdogs goes with the agents.
  keep: true

rbac:
  create: true
  # Let the built-in view role read policies and records.
  aggregateToView: true
serviceAccount:
  create: true
  # Empty means the Deployment's name.
  name: ""
  annotations: {}

# Stop kubelets from writing noderecovery.dev/ annotations on their Nodes, and agents from writing
# another node's NodeWatchdog.
# Left out on clusters without ValidatingAdmissionPolicy (before Kubernetes 1.30).
admissionPolicy:
  enabled: true

# Put the operator's requests ahead of other workloads' when the API server is overloaded.
flowSchemas:
  enabled: false

# The agent, a DaemonSet that can cut its node off or reset it. It arms only under a policy with the gate
# or the watchdog method. Read docs/watchdog.md first.
agent:
  enabled: false
  # One that admits privileged pods, such as kube-system. Empty means the release's.
  namespace: ""
  # The watchdog's device, which takes a privileged pod. With "", the agent can run only a gate, and gets
  # only the capabilities for that.
  device: /dev/watchdog
  # A UDP port of each node, which the other nodes and the operator's pods must reach.
  port: 9473
  # How long a node may take to shut down once its agent has stopped, from 10s to 10m. It is then fenced.
  shutdownTimeout: 2m
  # How many agents an upgrade replaces at once. Nodes that are down count among them.
  maxUnavailable: 51%
  nodeSelector:
    kubernetes.io/os: linux
  priorityClassName: system-node-critical
  # Set no CPU limit, because an agent that is throttled for long enough stops its node.
  resources:
    requests:
      cpu: 50m
      memory: 32Mi
    limits:
      memory: 128Mi

# Every replica serves /metrics on port 8080, whatever is set here.
metrics:
  service:
    enabled: false
    annotations: {}
  # Needs the Prometheus operator, and brings the Service with it.
  serviceMonitor:
    enabled: false
    # Those that your Prometheus selects by, such as release: kube-prometheus-stack.
    labels: {}
    interval: 30s
  # Needs the Prometheus operator.
  prometheusRule:
    enabled: false
    labels: {}
    # Put on every alert, for routing.
    alertLabels: {}
    # The names of alerts to leave out.
    disabled: []
    # Where you host docs/operations.md. Each alert then links to its entry.
    runbookUrl: ""
    # How long a node may be held, or stay in one working phase. The alerts fire 5 minutes later.
    heldSeconds: 600
    stuckSeconds: 600
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard:
    enabled: false
    # Empty means the release's.
    namespace: ""
    labels:
      grafana_dashboard: "1"

# At uninstall, take the operator's taints off the nodes that are back.
uninstallHook:
  enabled: false
  # Keep it below Helm's --timeout.
  deadlineSeconds: 120

podDisruptionBudget:
  # Applies with two replicas or more.
  enabled: true
  maxUnavailable: 1

priorityClassName: system-cluster-critical
# GKE admits a system- priority class outside kube-system only where a quota names it.
priorityClassQuota:
  enabled: true
  # For the operator's class. It counts every pod of that class in the namespace, other applications' too.
  pods: 500

# How long a replica stays on an unreachable or not-ready node before it is replaced.
nodeFailureTolerationSeconds: 30
# Added to the tolerations for control-plane nodes, failed nodes and the operator's own taint.
tolerations: []
nodeSelector:
  kubernetes.io/os: linux
# Empty prefers control-plane nodes, and different zones.
affinity: {}
# Empty spreads the replicas over nodes.
topologySpreadConstraints: []

# How the operator looks up BMCs and webhooks. With ClusterFirst, fencing by host name needs a cluster
# DNS pod that outlives the node. Default asks the node's own resolver, which knows no Service's name.
dnsPolicy: ClusterFirst
dnsConfig: {}
hostAliases: []

# The requests cover 5,000 nodes with fencing: see docs/performance.md. The limit leaves room for
# many volumes, which are held in memory during an outage.
resources:
  requests:
    cpu: 50m
    memory: 40Mi
  limits:
    memory: 256Mi

# The image's user is numeric, so no UID is set here, and OpenShift can assign its own.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

podAnnotations: {}
podLabels: {}
extraEnv: []
fullnameOverride: ""
