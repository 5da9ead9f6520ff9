# Each alert drops the replica's labels, so that it carries on through a change of leader.
- alert: NodeRecoveryNoLeader
  expr: absent(node_recovery_leader == 1 and node_recovery_ready == 1)
  for: 5m
  labels: {severity: critical}
  annotations:
    summary: No replica of node-recovery is leading and ready, so no dead node is recovered.
    description: "Read the operator's log, which names the cause."

- alert: NodeRecoveryStorm
  expr: max without (instance, pod) (node_recovery_storm) == 1
  for: 1m
  labels: {severity: critical}
  annotations:
    summary: More nodes are down than policy {{ $labels.policy }} allows, so recoveries are held.
    description: "Check the network first. Run: node-recovery status"

# A failing power-off alternates between Held and Fencing, which max_over_time bridges.
# The reasons left out are holds that someone chose, that strand nothing, or that have an alert.
- alert: NodeRecoveryHeldTooLong
  expr: >-
    max without (instance, pod) (max_over_time(
    node_recovery_longest_wait_seconds{phase="Held", reason!~"ObserveMode|Excluded|NothingStranded|Storm|ControllerStalled"}[2m]
    )) > HELD_SECONDS
  for: 5m
  labels: {severity: warning}
  annotations:
    summary: A node's recovery is held for the reason {{ $labels.reason }}.
    description: "Its pods stay down until someone acts. Run: node-recovery status"

- alert: NodeRecoveryNodeOverlooked
  expr: max without (instance, pod) (max_over_time(node_recovery_overlooked_node[1m])) == 1
  for: 1m
  labels: {severity: critical}
  annotations:
    summary: Node {{ $labels.node }} has long been silent, and Kubernetes still says that it is Ready.
    description: "The kube-controller-manager is probably stuck. Run: node-recovery explain {{ $labels.node }}"

# Observe, a pause and a manual release were chosen by someone. The other two have alerts of their own.
- alert: NodeRecoveryNeedsAction
  expr: >-
    max without (instance, pod) (max_over_time(
    node_recovery_nodes_needing_action{reason!~"ObserveMode|Suspended|ManualRelease|Storm|ControllerStalled"}[1m]
    )) > 0
  for: 3m
  labels: {severity: critical}
  annotations:
    summary: A node's recovery waits for a person, for the reason {{ $labels.reason }}.
    description: "Run: node-recovery status"

# The cause is looked up for the annotation, so that the alert does not start over when it changes.
- alert: NodeRecoveryWorkloadDown
  expr: max without (instance, pod, reason, message) (node_recovery_workload_down_seconds) > 0
  labels: {severity: critical}
  annotations:
    summary: Pod {{ $labels.workload }} is still down, although its node has been cleared.
    description: >-
      {{ with printf "node_recovery_workload_down_seconds{workload=%q}" $labels.workload | query }}{{ . | first | label "message" }}{{ end }}
      Run: node-recovery explain {{ $labels.workload }}

- alert: NodeRecoveryMachineLeftOff
  expr: max without (instance, pod) (node_recovery_left_off_nodes) > 0
  for: 5m
  labels: {severity: warning}
  annotations:
    summary: The operator has ordered a machine off, and will not switch it on.
    description: "Switch it on when that is safe. Run: node-recovery status"

- alert: NodeRecoveryPausedTooLong
  expr: max without (instance, pod) (max_over_time(node_recovery_paused[2m])) == 1
  for: 4h
  labels: {severity: warning}
  annotations:
    summary: Policy {{ $labels.policy }} has been paused for hours, so none of its nodes would be recovered.
    description: "Run: node-recovery resume {{ $labels.policy }}"

- alert: NodeRecoveryWaitingTooLong
  expr: max without (instance, pod, reason) (node_recovery_longest_wait_seconds{phase="Waiting"}) > HELD_SECONDS
  for: 5m
  labels: {severity: warning}
  annotations:
    summary: A node has been in trouble for a long time, and is still not due for recovery.
    description: "Run: node-recovery status"

- alert: NodeRecoveryNotifyFailing
  expr: max without (instance, pod) (node_recovery_notify_failing) == 1
  for: 5m
  labels: {severity: warning}
  annotations:
    summary: A webhook of policy {{ $labels.policy }} fails, so people are not told of recoveries.
    description: "See the condition NotifyReady in: kubectl describe nrp {{ $labels.policy }}"

- alert: NodeRecoveryStuck
  expr: >-
    max without (instance, pod, reason) (max_over_time(
    node_recovery_longest_wait_seconds{phase=~"Fencing|Clearing|Releasing"}[2m]
    )) > STUCK_SECONDS
  for: 5m
  labels: {severity: warning}
  annotations:
    summary: A node's recovery is stuck in {{ $labels.phase }}.
    description: "Run: node-recovery status"

- alert: NodeRecoveryUnprotected
  expr: max without (instance, pod) (node_recovery_unprotected) == 1
  for: 5m
  labels: {severity: warning}
  annotations:
    summary: Under policy {{ $labels.policy }}, a dead node's stateful pods would wait for a person.
    description: "See the condition Protected in: kubectl describe nrp {{ $labels.policy }}"

- alert: NodeRecoveryFencingNotReady
  expr: max without (instance, pod) (node_recovery_fencing_failing_nodes) > 0
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: Fencing would fail for {{ $value }} of the nodes of policy {{ $labels.policy }}.
    description: "See status.fencingProblems in: kubectl get nrp {{ $labels.policy }} -o yaml"

# A node that is down keeps the state in which it went down, and one that a person has disarmed does not count.
- alert: NodeRecoveryWatchdogNotArmed
  expr: max without (instance, pod) (node_recovery_unarmed_nodes) > 0
  for: 10m
  labels: {severity: warning}
  annotations:
    summary: The gate or the watchdog is not armed on {{ $value }} of the nodes of policy {{ $labels.policy }}.
    description: "Run: kubectl get nwd -o wide"

- alert: NodeRecoveryGateClosed
  expr: max without (instance, pod, phase) (node_recovery_longest_wait_seconds{reason="GateClosed"})
  labels: {severity: critical}
  annotations:
    summary: A node runs but its agent does not, so its gate has cut its workloads off.
    description: "Start the agent again. Find the node with: node-recovery status"

# The counter catches a warning that ends between scrapes; the gauge, one that outlasts a restart.
- alert: NodeRecoveryReturnedWithoutReboot
  expr: >-
    max without (instance, pod) (
    node_recovery_warned_nodes{reason="NotRebooted"} > 0
    or increase(node_recovery_warnings_total{reason="NotRebooted"}[1h]) > 0
    )
  labels: {severity: critical}
  annotations:
    summary: A recovered node was never off, so its pods may have run beside their replacements.
    description: "Check their data. Find the node with: kubectl get events -n default --field-selector reason=NotRebooted"

- alert: NodeRecoveryVolumeAttachedTwice
  expr: >-
    max without (instance, pod) (
    node_recovery_warned_nodes{reason="AttachedTwice"} > 0
    or increase(node_recovery_warnings_total{reason="AttachedTwice"}[1h]) > 0
    )
  labels: {severity: critical}
  annotations:
    summary: A volume failed to detach from a dead node, and was attached to another too.
    description: "Keep the dead node off. Find it with: kubectl get events -n default --field-selector reason=AttachedTwice"
