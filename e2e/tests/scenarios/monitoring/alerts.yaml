# Series lack their prefix, and have one value a minute in promtool's notation.
# Zeros are written 0+0xN, as promtool reads 0xN as hexadecimal.
# At each time under `fires`, exactly one alert of that name fires.
- name: nothing is scraped
  alert: NodeRecoveryNoLeader
  series: {}
  quiet: [4m]
  fires: [6m]
- name: the leader is not ready, and the ready replica does not lead
  alert: NodeRecoveryNoLeader
  series:
    leader{pod="a"}: 1x20
    ready{pod="a"}: 1x9 0+0x10
    leader{pod="b"}: 0+0x20
    ready{pod="b"}: 1x20
  quiet: [9m, 14m]
  fires: [16m]
- name: a standby takes over
  alert: NodeRecoveryNoLeader
  series:
    leader{pod="a"}: 1x4 stale
    ready{pod="a"}: 1x4 stale
    leader{pod="b"}: 0+0x6 1x13
    ready{pod="b"}: 1x20
  quiet: [6m, 11m, 20m]

- name: a storm lasts through a takeover, and clears
  alert: NodeRecoveryStorm
  series:
    storm{pod="a", policy="p"}: 0 0 1 1 1 stale
    storm{pod="b", policy="p"}: _x5 1 1 0 0
    storm{pod="b", policy="calm"}: _x5 0+0x3
  quiet: [1m, 2m, 7m]
  fires: [3m, 5m, 6m]

- name: a hold lasts, and ends
  alert: NodeRecoveryHeldTooLong
  series:
    longest_wait_seconds{phase="Held", reason="NoProof"}: 0+60x20 stale
  quiet: [15m, 24m]
  fires: [16m, 20m]
- name: a failing power-off is tried again and again
  alert: NodeRecoveryHeldTooLong
  series:
    longest_wait_seconds{phase="Held", reason="NoProof"}: 660 stale 780 stale 900 stale 1020
  fires: [6m]
- name: holds that need nobody, and one node after another
  alert: NodeRecoveryHeldTooLong
  series:
    longest_wait_seconds{phase="Held", reason="ObserveMode"}: 0+60x30
    longest_wait_seconds{phase="Held", reason="Excluded"}: 0+60x30
    longest_wait_seconds{phase="Held", reason="NothingStranded"}: 0+60x30
    longest_wait_seconds{phase="Held", reason="Storm"}: 0+60x30
    longest_wait_seconds{phase="Held", reason="ConcurrencyLimit"}: 0+60x9 0+60x9 0+60x9
    longest_wait_seconds{phase="Clearing", reason="DetachFailing"}: 0+60x30
  quiet: [29m]

- name: clearing lasts, for one reason and then another
  alert: NodeRecoveryStuck
  series:
    longest_wait_seconds{phase="Clearing", reason="FinalizerBlocks"}: 0+60x13 stale
    longest_wait_seconds{phase="Clearing", reason="DetachFailing"}: _x14 840+60x6 stale
  quiet: [15m, 24m]
  fires: [16m, 20m]
- name: a node awaits repair, and another is released at its timeout
  alert: NodeRecoveryStuck
  series:
    longest_wait_seconds{phase="OutOfService", reason="Cleared"}: 0+60x30
    longest_wait_seconds{phase="Releasing", reason="VolumesInUse"}: 0+60x11 stale
  quiet: [12m, 16m, 30m]

- name: a policy is unprotected briefly, and later for good
  alert: NodeRecoveryUnprotected
  series:
    unprotected{policy="p"}: 1 1 0+0x7 1x10
  quiet: [6m, 14m]
  fires: [16m]

- name: one BMC restarts, and later two fail for good
  alert: NodeRecoveryFencingNotReady
  series:
    fencing_failing_nodes{policy="p"}: 1x9 0+0x9 2x20
  quiet: [9m, 19m, 34m]
  fires: [36m]

- name: the agents are upgraded, and later one loses its device
  alert: NodeRecoveryWatchdogNotArmed
  series:
    unarmed_nodes{policy="p"}: 1x5 0+0x9 1x20
  quiet: [5m, 15m, 25m]
  fires: [27m]

- name: an agent is down for two minutes
  alert: NodeRecoveryGateClosed
  series:
    longest_wait_seconds{phase="Held",reason="GateClosed"}: _x5 1 61 stale
    longest_wait_seconds{phase="Held",reason="Storm"}: 1x20
  quiet: [4m, 9m]
  fires: [5m]

- name: the warning comes and goes between two scrapes
  alert: NodeRecoveryReturnedWithoutReboot
  series:
    warnings_total{reason="NotRebooted"}: 0+0x4 1x70
    warned_nodes{reason="NotRebooted"}: 0+0x75
    warnings_total{reason="AttachedTwice"}: 0+1x75
  quiet: [4m, 70m]
  fires: [5m, 60m]
- name: the warning outlasts a restart
  alert: NodeRecoveryReturnedWithoutReboot
  series:
    warnings_total{reason="NotRebooted"}: 0+0x5
    warned_nodes{reason="NotRebooted"}: 1x5
  fires: [5m]

- name: the second attachment lasts for longer than an hour
  alert: NodeRecoveryVolumeAttachedTwice
  series:
    warnings_total{reason="AttachedTwice"}: 0+0x4 1x90
    warned_nodes{reason="AttachedTwice"}: 0+0x4 1x75 0+0x14
    warned_nodes{reason="NotRebooted"}: 1x95
  quiet: [4m, 90m]
  fires: [5m, 75m]
- name: the counter starts over
  alert: NodeRecoveryVolumeAttachedTwice
  series:
    warnings_total{reason="AttachedTwice"}: 3x4 0+0x4 1x4
  quiet: [4m, 9m]
  fires: [10m]

- name: a node waits for proof through a takeover, and is confirmed
  alert: NodeRecoveryNeedsAction
  series:
    nodes_needing_action{pod="a", reason="NoProof"}: 1 1 stale
    nodes_needing_action{pod="b", reason="NoProof"}: _x2 1x4 stale
    nodes_needing_action{pod="b", reason="ObserveMode"}: 1x20
    nodes_needing_action{pod="b", reason="FinalizerBlocks"}: _x10 1 stale
  quiet: [2m, 9m, 14m]
  fires: [3m, 6m]

- name: a pod waits for a node and then for its volume
  alert: NodeRecoveryWorkloadDown
  series:
    workload_down_seconds{workload="shop/db-0", reason="Unschedulable", message="0/3 nodes are available."}: _x2 90+60x2 stale
    workload_down_seconds{workload="shop/db-0", reason="Attaching", message="It is being attached."}: _x5 270 stale
  quiet: [1m, 6m]
  fires: [2m, 5m]
  shows:
    exp_labels: {severity: critical, workload: shop/db-0}
    exp_annotations:
      summary: Pod shop/db-0 is still down, although its node has been cleared.
      description: "0/3 nodes are available. Run: node-recovery explain shop/db-0"

- name: a machine is left off, and switched on
  alert: NodeRecoveryMachineLeftOff
  series:
    left_off_nodes: 0 1x9 0+0x4
  quiet: [5m, 12m]
  fires: [7m]

- name: one pause is forgotten through a takeover, and another ends in time
  alert: NodeRecoveryPausedTooLong
  series:
    paused{pod="a", policy="p"}: 1x99 stale
    paused{pod="b", policy="p"}: _x101 1x150
    paused{pod="b", policy="q"}: 1x200 0+0x50
  quiet: [239m]
  fires: [245m]

- name: a node is silent for long, and then comes due
  alert: NodeRecoveryWaitingTooLong
  series:
    longest_wait_seconds{phase="Waiting", reason="GracePeriod"}: 0+60x20 stale
    longest_wait_seconds{phase="Held", reason="NoProof"}: 0+60x30
  quiet: [15m, 22m]
  fires: [17m]

- name: a webhook fails briefly, and later for good
  alert: NodeRecoveryNotifyFailing
  series:
    notify_failing{policy="p"}: 1 1 0+0x7 1x10
  quiet: [6m, 14m]
  fires: [16m]

- name: one node is overlooked briefly, and another for good
  alert: NodeRecoveryNodeOverlooked
  series:
    overlooked_node{node="a"}: 1 stale
    overlooked_node{node="b"}: _x5 1x5
  quiet: [2m, 5m]
  fires: [7m]
  shows:
    exp_labels: {severity: critical, node: b}
    exp_annotations:
      summary: Node b has long been silent, and Kubernetes still says that it is Ready.
      description: "The kube-controller-manager is probably stuck. Run: node-recovery explain b"
