# Generated from src/api. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodewatchdogs.noderecovery.dev
spec:
  group: noderecovery.dev
  names:
    categories:
    - node-recovery
    kind: NodeWatchdog
    plural: nodewatchdogs
    shortNames:
    - nwd
    singular: nodewatchdog
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.armed
      name: Armed
      type: boolean
    - jsonPath: .status.reason
      name: Reason
      type: string
    - jsonPath: .spec.isolationTimeout
      name: Timeout
      type: string
    - jsonPath: .status.longestIsolation
      name: Longest-Isolation
      type: string
    - jsonPath: .status.wouldHaveReset
      name: Would-Have-Reset
      type: integer
    - jsonPath: .status.gate.closures
      name: Closures
      type: integer
    - jsonPath: .status.gate.longestClosure
      name: Longest-Closure
      type: string
    - jsonPath: .status.driver
      name: Driver
      priority: 1
      type: string
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          The watchdog or the gate of the node with the same name. The operator writes
          its spec, and the node's agent its status.
        properties:
          spec:
            description: What the operator asks of the node's agent.
            properties:
              arm:
                default: false
                description: Whether the agent should arm the watchdog or the gate.
                type: boolean
              gate:
                description: Set if the node is to have a gate, and not a watchdog.
                properties:
                  keepOpen:
                    default: []
                    description: The policy's keepOpen, and the kubelet's port.
                    items:
                      format: int32
                      type: integer
                    type: array
                type: object
              holdReboot:
                default: false
                description: >-
                  A reboot of this control-plane node would cost the quorum now, so it must wait
                  behind its closed gate.
                type: boolean
              isolationTimeout:
                description: >-
                  The policy's isolationTimeout. It is absent if the node has neither a watchdog
                  nor a gate method.
                type: string
              provenOff:
                default: false
                description: The order is the proof that this boot is over, so it is never withdrawn.
                type: boolean
              reason:
                description: Why it should not.
                type: string
              resetBootID:
                description: An order to reset the node, if this is its boot ID.
                type: string
              unreachableWitnesses:
                default: []
                description: >-
                  Agents that were dropped as witnesses because they do not answer this one. It
                  asks them until they do.
                items:
                  description: Another node's agent.
                  properties:
                    address:
                      description: Its IP address and UDP port.
                      type: string
                    node:
                      description: The name of its node.
                      type: string
                  required:
                  - address
                  - node
                  type: object
                type: array
              witnesses:
                default: []
                description: The agents that this one should ask.
                items:
                  description: Another node's agent.
                  properties:
                    address:
                      description: Its IP address and UDP port.
                      type: string
                    node:
                      description: The name of its node.
                      type: string
                  required:
                  - address
                  - node
                  type: object
                type: array
            type: object
          status:
            default:
              message: >-
                No agent has reported for this boot. Check that the agent's pod runs on the
                node.
              reason: NoAgent
            description: What the agent has promised. The operator takes proof from this alone.
            properties:
              address:
                description: Where the agent answers as a witness.
                type: string
              armed:
                default: false
                description: Whether the node resets itself, or its gate closes, when it is cut off.
                type: boolean
              bootID:
                description: The boot of the node that this status is about.
                type: string
              deviceTimeout:
                description: How long after its last feed the device resets the node.
                type: string
              driver:
                description: The name that the watchdog's driver gives itself.
                type: string
              gate:
                description: Set if this status is about a gate, and not a watchdog.
                properties:
                  closures:
                    default: 0
                    description: How often the gate has closed, and opened again.
                    format: int64
                    type: integer
                  longestClosure:
                    description: The longest that it has been closed.
                    type: string
                  stopped:
                    default: []
                    description: The traffic that it has stopped the most of, such as "TCP to 10.0.0.5:3260".
                    items:
                      type: string
                    type: array
                type: object
              keyID:
                description: >-
                  A digest of the agent's key. A status that was written under another key is
                  never proof.
                type: string
              longestIsolation:
                description: >-
                  The longest that the node has gone without a permit. Less than 8s is not
                  recorded.
                type: string
              message:
                default: ""
                description: What the reason means, and what to do.
                type: string
              permitDuration:
                description: >-
                  For how long the agent feeds the device, or the gate stays open, after the
                  agent has asked for a permit and got it.
                type: string
              reason:
                default: NoAgent
                description: Armed, or why it is not, in one word.
                type: string
              shutdownTimeout:
                description: >-
                  The timeout that the agent gives the device when it is stopped, so that the
                  node can shut down.
                type: string
              silentWitnesses:
                default: []
                description: The nodes in the spec whose agents have not answered for 30s.
                items:
                  type: string
                type: array
              witnesses:
                default: []
                description: The witnesses in use.
                items:
                  description: Another node's agent.
                  properties:
                    address:
                      description: Its IP address and UDP port.
                      type: string
                    node:
                      description: The name of its node.
                      type: string
                  required:
                  - address
                  - node
                  type: object
                type: array
              wouldHaveReset:
                default: 0
                description: How often the node would have reset, had it been armed.
                format: int64
                type: integer
              writes:
                default: 0
                description: How often the agent has written this status. It makes every write a change.
                format: int64
                type: integer
            type: object
        required:
        - spec
        title: NodeWatchdog
        type: object
    served: true
    storage: true
    subresources:
      status: {}
