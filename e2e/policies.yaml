# Policies that must be accepted, and policies that must be refused.
# A refusal names `field`, and includes `message`, which tells the author the fix.
# Each message is a part that the API server's wording and the operator's own have in common.

- name: empty
  spec: {}
- name: every-field
  spec:
    nodeSelector:
      matchLabels: {example.com/tier: storage}
      matchExpressions:
        - {key: zone, operator: In, values: [a, b]}
        - {key: node-role.kubernetes.io/control-plane, operator: DoesNotExist}
    priority: -5
    mode: Observe
    suspend: true
    gracePeriod: 1h30m
    limits: {maxUnhealthy: 3, maxConcurrent: 1}
    taint: {addNoExecute: true}
    pods:
      namespaceSelector: {matchLabels: {team: data}}
      selector: {matchLabels: {app: ""}}
      forceDeleteOwners: [StatefulSet, Cluster.postgresql.cnpg.io]
      others: Leave
      removeFinalizers: [example.com/protect]
    withoutProof: Always
    volumes: {deleteAttachmentsAfter: 1.5m, fencedOnDetach: [rook-ceph.rbd.csi.ceph.com]}
    release: {mode: Manual, stableFor: 1500ms, requireReboot: true, cleanupTimeout: 1h}
    history: {ttl: 87600h}
- name: shortest-grace-period
  spec: {gracePeriod: 1s}
- name: whole-cluster-may-be-unhealthy
  spec: {limits: {maxUnhealthy: 100%}}
- name: nothing-is-force-deleted
  spec: {pods: {forceDeleteOwners: []}}
- name: only-a-person-can-confirm
  spec: {fencing: {}}
- name: every-fence-method
  spec:
    # Selects no node, so that none of these addresses is called.
    nodeSelector: {matchLabels: {example.com/tier: metal}}
    pods: {requireProof: {matchLabels: {app: vm}}}
    fencing:
      probeAfter: 20s
      maxPoweredOff: 0
      fallbackAfter: 10m
      methods:
        - cloudShutdownTaint: {}
        - nodeDeleted: {}
          nodeSelector: {matchLabels: {spot: "true"}}
        - redfish:
            url: https://{node}-bmc.example.com/redfish/v1/Systems/1
            nodes: {worker-7: "https://[2001:db8::7]:8443/redfish/v1/Systems/1"}
            secretName: bmc-{node}
            insecureSkipVerify: true
            verifyIdentity: false
            powerOff: false
            powerOnAfter: true
        - http: {url: "http://power.example.com/nodes/{node}", secretName: power, powerOff: false}
        - job: {podTemplate: "fence-{node}", timeout: 90s}
        - watchdog: {isolationTimeout: 10s, powerOff: false, topologyKeys: [example.com/rack]}
        - gate: {isolationTimeout: 3s, keepOpen: [22, 9100], drivers: [nas.example.com], powerOff: false}

- name: empty-duration
  spec: {gracePeriod: ""}
  refused: {field: spec.gracePeriod, message: such as 90s}
- name: negative-duration
  spec: {gracePeriod: -5m}
  refused: {field: spec.gracePeriod, message: such as 90s}
- name: zero-duration
  spec: {gracePeriod: 0s}
  refused: {field: spec.gracePeriod, message: such as 90s}
- name: duration-below-a-second
  spec: {gracePeriod: 999ms}
  refused: {field: spec.gracePeriod, message: from 1s}
- name: unitless-duration
  spec: {gracePeriod: "120"}
  refused: {field: spec.gracePeriod, message: with a unit}
- name: number-as-duration
  spec: {gracePeriod: 120}
  refused: {field: spec.gracePeriod, message: with a unit}
- name: duration-in-days
  spec: {history: {ttl: 7d}}
  refused: {field: spec.history.ttl, message: such as 90s}
- name: duration-beyond-ten-years
  spec: {history: {ttl: 87601h}}
  refused: {field: spec.history.ttl, message: to 87600h}
- name: duration-that-overflows
  spec: {history: {ttl: 99999999999999999999h}}
  refused: {field: spec.history.ttl, message: such as 90s}
- name: zero-stable-time
  spec: {release: {stableFor: 0s}}
  refused: {field: spec.release.stableFor, message: such as 90s}
- name: words-as-cleanup-timeout
  spec: {release: {cleanupTimeout: never}}
  refused: {field: spec.release.cleanupTimeout, message: such as 90s}
- name: negative-attachment-delay
  spec: {volumes: {deleteAttachmentsAfter: -1s}}
  refused: {field: spec.volumes.deleteAttachmentsAfter, message: such as 90s}
- name: unknown-mode
  spec: {mode: DryRun}
  refused: {field: spec.mode, message: Observe}
- name: misspelt-rule-without-proof
  spec: {withoutProof: always}
  refused: {field: spec.withoutProof, message: IfSafe}
- name: wildcard-driver
  spec: {volumes: {fencedOnDetach: ["*.csi.ceph.com"]}}
  refused: {field: "spec.volumes.fencedOnDetach[0]", message: whole name}
- name: unknown-release-mode
  spec: {release: {mode: manual}}
  refused: {field: spec.release.mode, message: Automatic}
- name: unknown-fate-for-other-pods
  spec: {pods: {others: Evict}}
  refused: {field: spec.pods.others, message: Leave}
- name: zero-unhealthy-nodes
  spec: {limits: {maxUnhealthy: 0}}
  refused: {field: spec.limits.maxUnhealthy, message: at least 1}
- name: more-than-all-nodes
  spec: {limits: {maxUnhealthy: 101%}}
  refused: {field: spec.limits.maxUnhealthy, message: from 1% to 100%}
- name: zero-concurrency
  spec: {limits: {maxConcurrent: 0}}
  refused: {field: spec.limits.maxConcurrent, message: " 1"}
- name: unknown-selector-operator
  spec: {nodeSelector: {matchExpressions: [{key: zone, operator: Equals, values: [a]}]}}
  refused: {field: "spec.nodeSelector.matchExpressions[0].operator", message: DoesNotExist}
- name: in-without-values
  spec: {nodeSelector: {matchExpressions: [{key: zone, operator: In}]}}
  refused: {field: "spec.nodeSelector.matchExpressions[0]", message: need values}
- name: exists-with-values
  spec: {pods: {selector: {matchExpressions: [{key: app, operator: Exists, values: [db]}]}}}
  refused: {field: "spec.pods.selector.matchExpressions[0]", message: take none}
- name: bad-label-key
  spec: {nodeSelector: {matchLabels: {"my tier": storage}}}
  refused: {field: spec.nodeSelector.matchLabels, message: such as tier}
- name: bad-label-value
  spec: {pods: {namespaceSelector: {matchLabels: {team: "a,b"}}}}
  refused: {field: spec.pods.namespaceSelector.matchLabels, message: at most 63 letters}
- name: resource-name-as-owner
  spec: {pods: {forceDeleteOwners: [statefulsets]}}
  refused: {field: "spec.pods.forceDeleteOwners[0]", message: Kind or Kind.group}
- name: wildcard-finalizer
  spec: {pods: {removeFinalizers: ["*"]}}
  refused: {field: "spec.pods.removeFinalizers[0]", message: whole name}
- name: oversized-list
  spec:
    pods:
      forceDeleteOwners: [A, B, C, D, E, F, G, H, I, J, K, L, M, "N", O, P, Q,
        R, S, T, U, V, W, X, "Y", Z, AA, AB, AC, AD, AE, AF, AG]
  refused: {field: spec.pods.forceDeleteOwners, message: at most 32 items}
- name: misspelt-field
  spec: {gracePeriode: 2m}
  refused: {field: spec.gracePeriode, message: unknown field}
- name: empty-fence-method
  spec: {fencing: {methods: [{}]}}
  refused: {field: "spec.fencing.methods[0]", message: "exactly one of"}
- name: two-methods-in-one
  spec: {fencing: {methods: [{nodeDeleted: {}, cloudShutdownTaint: {}}]}}
  refused: {field: "spec.fencing.methods[0]", message: "exactly one of"}
- name: bmc-without-an-address
  spec: {fencing: {methods: [{redfish: {secretName: bmc}}]}}
  refused: {field: "spec.fencing.methods[0].redfish", message: "needs url, nodes or both"}
- name: password-in-an-address
  spec: {fencing: {methods: [{redfish: {url: "https://admin:secret@bmc.example.com/", secretName: bmc}}]}}
  refused: {field: "spec.fencing.methods[0].redfish.url", message: "no user name or password"}
- name: address-without-a-scheme
  spec: {fencing: {methods: [{http: {url: power.example.com}}]}}
  refused: {field: "spec.fencing.methods[0].http.url", message: "https://"}
- name: unknown-placeholder
  spec: {fencing: {methods: [{http: {url: "https://{address}/power"}}]}}
  refused: {field: "spec.fencing.methods[0].http.url", message: "only {node}"}
- name: secret-in-another-namespace
  spec: {fencing: {methods: [{http: {url: "https://power.example.com", secretName: kube-system/power}}]}}
  refused: {field: "spec.fencing.methods[0].http.secretName", message: "operator's namespace"}
- name: a-plug-and-a-hypervisor
  spec:
    nodeSelector: {matchLabels: {example.com/tier: metal}}
    fencing:
      methods:
        - proxmox: {urls: ["https://pve1:8006", "https://[2001:db8::1]:8006"], secretName: pve, vmName: "K8s-{node}", nodes: {a: 100}}
        - redfish: {url: "https://{node}-bmc", secretName: bmc, timeout: 5m}
        - http:
            nodes: {a: "http://192.0.2.21/?id=0"}
            read: {path: "/cm?password={password}", pointer: /POWER, whenOn: "ON", whenOff: "OFF"}
            switchOff: {method: GET, path: "?turn=off"}
            switchOn: {body: '{"on": true}'}
            powerOnAfter: true
- name: long-request-timeout
  spec: {fencing: {methods: [{redfish: {url: "https://{node}", secretName: bmc, timeout: 6m}}]}}
  refused: {field: "spec.fencing.methods[0].redfish.timeout", message: "from 1s to 5m"}
- name: proxmox-without-an-address
  spec: {fencing: {methods: [{proxmox: {urls: [], secretName: pve}}]}}
  refused: {field: "spec.fencing.methods[0].proxmox.urls", message: "at least 1 item"}
- name: proxmox-address-without-a-scheme
  spec: {fencing: {methods: [{proxmox: {urls: ["pve1:8006"], secretName: pve}}]}}
  refused: {field: "spec.fencing.methods[0].proxmox.urls[0]", message: "https://"}
- name: unknown-placeholder-in-a-vm-name
  spec: {fencing: {methods: [{proxmox: {urls: ["https://pve1"], secretName: pve, vmName: "{name}"}}]}}
  refused: {field: "spec.fencing.methods[0].proxmox.vmName", message: "only {node}"}
- name: impossible-vm-id
  spec: {fencing: {methods: [{proxmox: {urls: ["https://pve1"], secretName: pve, nodes: {a: 7}}}]}}
  refused: {field: "spec.fencing.methods[0].proxmox.nodes.a", message: " 100"}
- name: plug-without-an-address
  spec: {fencing: {methods: [{http: {secretName: plug}}]}}
  refused: {field: "spec.fencing.methods[0].http", message: "needs url, nodes or both"}
- name: one-value-for-on-and-off
  spec: {fencing: {methods: [{http: {url: "http://{node}", read: {pointer: /a, whenOn: "1", whenOff: "1"}}}]}}
  refused: {field: "spec.fencing.methods[0].http.read", message: "must differ"}
- name: field-name-for-a-pointer
  spec: {fencing: {methods: [{http: {url: "http://{node}", read: {pointer: POWER, whenOn: "1", whenOff: "0"}}}]}}
  refused: {field: "spec.fencing.methods[0].http.read.pointer", message: "JSON pointer"}
- name: path-that-would-change-the-host
  spec: {fencing: {methods: [{http: {url: "http://{node}", switchOff: {path: ".example.org/off"}}}]}}
  refused: {field: "spec.fencing.methods[0].http.switchOff.path", message: "must start with /"}
- name: no-request-to-switch-on
  spec:
    fencing:
      methods: [{http: {url: "http://{node}", read: {pointer: /a, whenOn: "1", whenOff: "0"}, powerOnAfter: true}}]
  refused: {field: "spec.fencing.methods[0].http", message: "needs switchOn"}
- name: short-isolation-timeout
  spec: {fencing: {methods: [{watchdog: {isolationTimeout: 9s}}]}}
  refused: {field: "spec.fencing.methods[0].watchdog.isolationTimeout", message: "from 10s to 10m"}
- name: long-isolation-timeout
  spec: {fencing: {methods: [{watchdog: {isolationTimeout: 11m}}]}}
  refused: {field: "spec.fencing.methods[0].watchdog.isolationTimeout", message: "from 10s to 10m"}
- name: bad-topology-key
  spec: {fencing: {methods: [{watchdog: {topologyKeys: [rack=a]}}]}}
  refused: {field: "spec.fencing.methods[0].watchdog.topologyKeys[0]", message: "must be the key of a label"}
- name: short-gate-timeout
  spec: {fencing: {methods: [{gate: {isolationTimeout: 2s}}]}}
  refused: {field: "spec.fencing.methods[0].gate.isolationTimeout", message: "from 3s to 10m"}
- name: port-zero
  spec: {fencing: {methods: [{gate: {keepOpen: [0]}}]}}
  refused: {field: "spec.fencing.methods[0].gate.keepOpen", message: " 1"}
- name: unitless-job-timeout
  spec: {fencing: {methods: [{job: {podTemplate: agent, timeout: "120"}}]}}
  refused: {field: "spec.fencing.methods[0].job.timeout", message: "with a unit"}
- name: negative-power-off-limit
  spec: {fencing: {maxPoweredOff: -1}}
  refused: {field: spec.fencing.maxPoweredOff, message: " 0"}
- name: webhooks
  spec: {notify: [{secretName: chat}, {secretName: pager, events: [NeedsAction]}]}
- name: url-for-a-secret-name
  spec: {notify: [{secretName: "https://chat.example.com/hook"}]}
  refused: {field: "spec.notify[0].secretName", message: "name of a Secret"}
- name: unknown-event
  spec: {notify: [{secretName: chat, events: [Everything]}]}
  refused: {field: "spec.notify[0].events[0]", message: Recovering}
