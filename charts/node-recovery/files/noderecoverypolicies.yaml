# Generated from src/api. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: noderecoverypolicies.noderecovery.dev
spec:
  group: noderecovery.dev
  names:
    categories:
    - node-recovery
    kind: NodeRecoveryPolicy
    plural: noderecoverypolicies
    shortNames:
    - nrp
    singular: noderecoverypolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .spec.mode
      name: Mode
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: State
      type: string
    - jsonPath: .status.decidesBy
      name: Decides-By
      type: string
    - jsonPath: .status.conditions[?(@.type=="Protected")].status
      name: Protected
      type: string
    - jsonPath: .spec.gracePeriod
      name: Grace
      type: string
    - jsonPath: .status.governedNodes
      name: Nodes
      type: integer
    - jsonPath: .status.unhealthyNodes
      name: Unhealthy
      type: integer
    - jsonPath: .status.recoveringNodes
      name: Recovering
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Says when a NotReady node counts as dead, and how its pods and volumes are
          freed.
        properties:
          spec:
            default: {}
            description: When a node counts as dead, and what is done about it.
            properties:
              fencing:
                description: >-
                  If set, a node is recovered only once it is proven off. If not, it is recovered
                  when its grace period ends, as far as withoutProof allows.
                properties:
                  fallbackAfter:
                    description: >-
                      Recover the node without proof this long after its grace period ends, because a
                      power cut also takes down the BMC. This never applies while a fence method is
                      untried or still running, after a method has answered On, to a node with a
                      requireProof pod, or while limits.maxUnhealthy is exceeded.
                    maxLength: 32
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a duration with a unit, from 1s to 87600h, such as 90s, 2m or 1h30m
                      rule: >-
                        type(self) == string && self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') &&
                        duration(self) >= duration('1s') && duration(self) <= duration('87600h')
                  hungAfter:
                    description: "Fence a node that is known to run once it has been not Ready for this long: its kubelet is alive, or is silent while its agent answers for the same boot. Unlike gracePeriod, this need not outlast a reboot. The default is never."
                    maxLength: 32
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a duration with a unit, from 1s to 87600h, such as 90s, 2m or 1h30m
                      rule: >-
                        type(self) == string && self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') &&
                        duration(self) >= duration('1s') && duration(self) <= duration('87600h')
                  maxPoweredOff:
                    default: 2
                    description: >-
                      The most machines that the operator may have powered off and that are not back
                      yet.
                    format: int32
                    minimum: 0.0
                    type: integer
                  methods:
                    default: []
                    description: >-
                      The ways to prove that a machine is off, tried in order. With none, only a
                      person's confirmation is proof.
                    items:
                      properties:
                        cloudShutdownTaint:
                          additionalProperties: false
                          description: >-
                            The cloud controller's taint node.cloudprovider.kubernetes.io/shutdown on a
                            silent node is proof, on the providers that set it only for a machine that is off.
                          type: object
                        gate:
                          description: >-
                            Let the kernel of a node that is cut off stop its traffic, so that after a
                            known time it cannot write. Needs the chart's agent.enabled, and Linux 6.6.
                          properties:
                            drivers:
                              default: []
                              description: >-
                                More drivers whose storage is reached only through the node's IP stack, beside
                                the built-in list.
                              items:
                                maxLength: 317
                                type: string
                                x-kubernetes-validations:
                                - message: must be a CSI driver's whole name, as kubectl get csidrivers shows it
                                  rule: self.matches('^[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')
                              maxItems: 32
                              type: array
                            isolationTimeout:
                              default: 10s
                              description: >-
                                A node's gate closes once the node has reached neither enough witnesses nor the
                                API server for this long. From 3s to 10m.
                              maxLength: 32
                              type: string
                              x-kubernetes-validations:
                              - message: must be a duration with a unit, from 3s to 10m
                                rule: >-
                                  self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self) >=
                                  duration('3s') && duration(self) <= duration('10m')
                            keepOpen:
                              default:
                              - 22
                              description: >-
                                More ports on which the node's own processes get through a closed gate. The
                                control plane's and the kubelet's always do.
                              items:
                                maximum: 65535.0
                                minimum: 1.0
                                type: integer
                              maxItems: 32
                              type: array
                            powerOff:
                              default: true
                              description: >-
                                Once the grace period has ended, order the agent of a node that still runs to
                                close its gate and reboot.
                              type: boolean
                            topologyKeys:
                              default:
                              - topology.kubernetes.io/zone
                              description: >-
                                The node labels that name failure domains. Witnesses are placed so that the
                                loss of any one domain closes no healthy node's gate, and leaves no dead one without
                                proof.
                              items:
                                maxLength: 317
                                type: string
                                x-kubernetes-validations:
                                - message: must be the key of a label, such as topology.kubernetes.io/zone
                                  rule: >-
                                    self.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')
                              maxItems: 4
                              type: array
                          type: object
                        http:
                          description: Ask a smart plug, a PDU, a KVM or a service of your own.
                          properties:
                            authentication:
                              description: "How the Secret's username and password are sent: by Basic authentication, or by Digest authentication with SHA-256. The default is Basic, unless the Secret has a token, or has ca.crt while there is no read."
                              enum:
                              - Basic
                              - Digest
                              - null
                              type: string
                            insecureSkipVerify:
                              description: >-
                                Accept any certificate. Whoever can intercept the connection then gets the
                                credentials, and can fake proof.
                              type: boolean
                            nodes:
                              additionalProperties:
                                maxLength: 512
                                pattern: ^https?://([^/@{} ]|[{]node[}])+(/([^{} ]|[{]node[}])*)?$
                                type: string
                              description: Addresses for individual nodes, by node name. They take precedence over url.
                              maxProperties: 1000
                              type: object
                            powerOff:
                              default: true
                              description: >-
                                Once the grace period has ended, switch the power off, and then poll until the
                                answer is Off.
                              type: boolean
                            powerOnAfter:
                              description: >-
                                If the operator switched the power off, switch it on again once the node's
                                VolumeAttachments are gone. The default is true, unless the method has read and no
                                switchOn.
                              type: boolean
                            read:
                              description: How to read the power state of a device that has an API of its own.
                              properties:
                                path:
                                  description: >-
                                    Appended to the node's address, for a GET. {node} stands for the node's name,
                                    and {username}, {password} and {token} for those keys of the Secret.
                                  maxLength: 512
                                  type: string
                                  x-kubernetes-validations:
                                  - message: "must start with / or ?, have no space or #, and fill in only {node}, {username}, {password} and {token}"
                                    rule: "self.matches('^([/?]([^{} #]|[{](node|username|password|token)[}])*)?$')"
                                pointer:
                                  description: >-
                                    Where the JSON reply has the power state, as a JSON pointer such as /POWER.
                                    {node} stands for the node's name.
                                  maxLength: 512
                                  type: string
                                  x-kubernetes-validations:
                                  - message: must be a JSON pointer, such as /POWER or /result/leds/power
                                    rule: self.matches('^(/|$)')
                                whenOff:
                                  description: The value there while the power is off. Any value but these two is an error.
                                  maxLength: 128
                                  type: string
                                whenOn:
                                  description: >-
                                    The value there while the power is on. Put it in quotes, even if the reply has
                                    true or a number.
                                  maxLength: 128
                                  type: string
                              required:
                              - pointer
                              - whenOff
                              - whenOn
                              type: object
                              x-kubernetes-validations:
                              - message: whenOn and whenOff must differ
                                rule: self.whenOn != self.whenOff
                            secretName:
                              description: >-
                                A Secret in the operator's namespace with token, or with username and password,
                                and optionally ca.crt. {node} stands for the node's name.
                              maxLength: 253
                              type: string
                              x-kubernetes-validations:
                              - message: >-
                                  must be the name of an object in the operator's namespace, in which {node} is
                                  filled in
                                rule: >-
                                  self.matches('^([a-z0-9]|[{]node[}])(-*([a-z0-9]|[{]node[}]))*([.]([a-z0-9]|[{]node[}])(-*([a-z0-9]|[{]node[}]))*)*$')
                            switchOff:
                              description: >-
                                The request that switches the power off. Without read, the default is a POST of
                                {"power":"Off"}. With read and no switchOff, the method only reads.
                              properties:
                                body:
                                  description: >-
                                    The request's body, in which {node} stands for the node's name. It is sent as
                                    JSON if it is JSON, and otherwise as a form.
                                  maxLength: 1024
                                  type: string
                                method:
                                  default: POST
                                  description: The request's HTTP method.
                                  enum:
                                  - GET
                                  - POST
                                  - PUT
                                  - PATCH
                                  type: string
                                path:
                                  description: Appended to the node's address, and filled in like read.path.
                                  maxLength: 512
                                  type: string
                                  x-kubernetes-validations:
                                  - message: "must start with / or ?, have no space or #, and fill in only {node}, {username}, {password} and {token}"
                                    rule: "self.matches('^([/?]([^{} #]|[{](node|username|password|token)[}])*)?$')"
                              type: object
                            switchOn:
                              description: >-
                                The request that switches the power on, for powerOnAfter. Without read, the
                                default is a POST of {"power":"On"}.
                              properties:
                                body:
                                  description: >-
                                    The request's body, in which {node} stands for the node's name. It is sent as
                                    JSON if it is JSON, and otherwise as a form.
                                  maxLength: 1024
                                  type: string
                                method:
                                  default: POST
                                  description: The request's HTTP method.
                                  enum:
                                  - GET
                                  - POST
                                  - PUT
                                  - PATCH
                                  type: string
                                path:
                                  description: Appended to the node's address, and filled in like read.path.
                                  maxLength: 512
                                  type: string
                                  x-kubernetes-validations:
                                  - message: "must start with / or ?, have no space or #, and fill in only {node}, {username}, {password} and {token}"
                                    rule: "self.matches('^([/?]([^{} #]|[{](node|username|password|token)[}])*)?$')"
                              type: object
                            timeout:
                              description: The time limit for each request, from 1s to 5m. The default is 30s.
                              maxLength: 32
                              type: string
                              x-kubernetes-validations:
                              - message: must be a duration with a unit, from 1s to 5m
                                rule: >-
                                  self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self) >=
                                  duration('1s') && duration(self) <= duration('5m')
                            url:
                              description: >-
                                The device's address. Without read, a GET there must answer {"power":"On"} or
                                {"power":"Off"}. {node} stands for the node's name.
                              maxLength: 512
                              type: string
                              x-kubernetes-validations:
                              - message: >-
                                  must be an http:// or https:// address with no user name or password, in which
                                  only {node} is filled in
                                rule: self.matches('^https?://([^/@{} ]|[{]node[}])+(/([^{} ]|[{]node[}])*)?$')
                          type: object
                          x-kubernetes-validations:
                          - message: needs url, nodes or both
                            rule: has(self.url) || has(self.nodes) && size(self.nodes) > 0
                          - message: needs switchOn, since it has read and powerOnAfter
                            rule: >-
                              has(self.switchOn) || !has(self.read) || !has(self.powerOnAfter) ||
                              !self.powerOnAfter
                        job:
                          description: Run a fence agent. Exit code 0 means that the node is off.
                          properties:
                            podTemplate:
                              description: A PodTemplate in the operator's namespace. {node} stands for the node's name.
                              maxLength: 253
                              type: string
                              x-kubernetes-validations:
                              - message: >-
                                  must be the name of an object in the operator's namespace, in which {node} is
                                  filled in
                                rule: >-
                                  self.matches('^([a-z0-9]|[{]node[}])(-*([a-z0-9]|[{]node[}]))*([.]([a-z0-9]|[{]node[}])(-*([a-z0-9]|[{]node[}]))*)*$')
                            timeout:
                              default: 2m
                              description: The Job is deleted if it has not ended after this long.
                              maxLength: 32
                              type: string
                              x-kubernetes-validations:
                              - message: must be a duration with a unit, from 1s to 87600h, such as 90s, 2m or 1h30m
                                rule: >-
                                  self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self) >=
                                  duration('1s') && duration(self) <= duration('87600h')
                          required:
                          - podTemplate
                          type: object
                        nodeDeleted:
                          additionalProperties: false
                          description: >-
                            The deletion of a silent node's Node object is proof, as clouds do that for a
                            reclaimed instance. It moves only the volumes that withoutProof allows to move.
                          type: object
                        nodeSelector:
                          default: {}
                          description: The nodes that this method is for. Empty selects all of the policy's.
                          properties:
                            matchExpressions:
                              description: Requirements that must all hold.
                              items:
                                properties:
                                  key:
                                    description: The label's name.
                                    maxLength: 317
                                    type: string
                                    x-kubernetes-validations:
                                    - message: keys must be label names, such as tier or example.com/tier
                                      rule: >-
                                        self.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')
                                  operator:
                                    description: How the label relates to the values.
                                    enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                    maxLength: 12
                                    type: string
                                  values:
                                    description: The values, for In and NotIn.
                                    items:
                                      maxLength: 63
                                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                                      type: string
                                    maxItems: 256
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                                x-kubernetes-validations:
                                - message: In and NotIn need values; Exists and DoesNotExist take none
                                  rule: >-
                                    (self.operator == 'In' || self.operator == 'NotIn') == (has(self.values) &&
                                    size(self.values) > 0)
                              maxItems: 32
                              type: array
                            matchLabels:
                              additionalProperties:
                                maxLength: 63
                                type: string
                                x-kubernetes-validations:
                                - message: "must be a label value: at most 63 letters, digits, '-', '_' or '.', with no punctuation at either end"
                                  rule: self.matches('^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$')
                              description: Labels that must all be present, with these values.
                              maxProperties: 32
                              type: object
                              x-kubernetes-validations:
                              - message: keys must be label names, such as tier or example.com/tier
                                rule: >-
                                  self.all(key,
                                  key.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                          type: object
                        proxmox:
                          description: Ask Proxmox VE about the node's virtual machine.
                          properties:
                            insecureSkipVerify:
                              default: false
                              description: >-
                                Accept any certificate. Whoever can intercept the connection then gets the
                                token, and can fake proof.
                              type: boolean
                            nodes:
                              additionalProperties:
                                maximum: 999999999.0
                                minimum: 100.0
                                type: integer
                              description: VM IDs for individual nodes, by node name. They take precedence over vmName.
                              maxProperties: 1000
                              type: object
                            powerOff:
                              default: true
                              description: Once the grace period has ended, stop the VM, and then poll until it is stopped.
                              type: boolean
                            powerOnAfter:
                              description: >-
                                If the operator stopped the VM, start it again once its VolumeAttachments are
                                gone. The default is true.
                              type: boolean
                            secretName:
                              description: >-
                                A Secret in the operator's namespace with token, as USER@REALM!ID=SECRET, and
                                optionally ca.crt. The token needs VM.Audit and VM.PowerMgmt on the VMs.
                              maxLength: 253
                              type: string
                              x-kubernetes-validations:
                              - message: >-
                                  must be the name of an object in the operator's namespace, in which {node} is
                                  filled in
                                rule: >-
                                  self.matches('^([a-z0-9]|[{]node[}])(-*([a-z0-9]|[{]node[}]))*([.]([a-z0-9]|[{]node[}])(-*([a-z0-9]|[{]node[}]))*)*$')
                            timeout:
                              default: 30s
                              description: The time limit for each request, from 1s to 5m.
                              maxLength: 32
                              type: string
                              x-kubernetes-validations:
                              - message: must be a duration with a unit, from 1s to 5m
                                rule: >-
                                  self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self) >=
                                  duration('1s') && duration(self) <= duration('5m')
                            urls:
                              description: >-
                                The API addresses of the hosts of one Proxmox VE cluster, such as
                                https://pve1.example.com:8006. Give several, so that a dead host does not take the only one.
                              items:
                                maxLength: 512
                                type: string
                                x-kubernetes-validations:
                                - message: >-
                                    must be an http:// or https:// address with no user name or password, in which
                                    only {node} is filled in
                                  rule: self.matches('^https?://([^/@{} ]|[{]node[}])+(/([^{} ]|[{]node[}])*)?$')
                              maxItems: 8
                              minItems: 1
                              type: array
                            vmName:
                              default: "{node}"
                              description: >-
                                The name of the node's VM, in which {node} stands for the node's name. The VM's
                                SMBIOS UUID must be the Node's systemUUID.
                              maxLength: 253
                              type: string
                              x-kubernetes-validations:
                              - message: >-
                                  must be a VM's name, of letters, digits, - and ., in which only {node} is
                                  filled in
                                rule: >-
                                  self.matches('^([A-Za-z0-9]|[{]node[}])(-*([A-Za-z0-9]|[{]node[}]))*([.]([A-Za-z0-9]|[{]node[}])(-*([A-Za-z0-9]|[{]node[}]))*)*$')
                          required:
                          - secretName
                          - urls
                          type: object
                        redfish:
                          description: Ask the machine's BMC.
                          properties:
                            insecureSkipVerify:
                              default: false
                              description: >-
                                Accept any certificate. Whoever can intercept the connection then gets the
                                password, and can fake proof.
                              type: boolean
                            nodes:
                              additionalProperties:
                                maxLength: 512
                                pattern: ^https?://([^/@{} ]|[{]node[}])+(/([^{} ]|[{]node[}])*)?$
                                type: string
                              description: Addresses for individual nodes, by node name. They take precedence over url.
                              maxProperties: 1000
                              type: object
                            powerOff:
                              default: true
                              description: >-
                                Once the grace period has ended, force the machine off, and then poll until the
                                BMC says Off.
                              type: boolean
                            powerOnAfter:
                              description: >-
                                If the operator powered the machine off, power it on again once its
                                VolumeAttachments are gone. The default is true.
                              type: boolean
                            secretName:
                              description: >-
                                A Secret in the operator's namespace with username, password and optionally
                                ca.crt. {node} stands for the node's name.
                              maxLength: 253
                              type: string
                              x-kubernetes-validations:
                              - message: >-
                                  must be the name of an object in the operator's namespace, in which {node} is
                                  filled in
                                rule: >-
                                  self.matches('^([a-z0-9]|[{]node[}])(-*([a-z0-9]|[{]node[}]))*([.]([a-z0-9]|[{]node[}])(-*([a-z0-9]|[{]node[}]))*)*$')
                            timeout:
                              description: The time limit for each request, from 1s to 5m. The default is 30s.
                              maxLength: 32
                              type: string
                              x-kubernetes-validations:
                              - message: must be a duration with a unit, from 1s to 5m
                                rule: >-
                                  self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self) >=
                                  duration('1s') && duration(self) <= duration('5m')
                            url:
                              description: >-
                                The BMC's address, such as https://{node}-bmc.example.com. The node's system is
                                found there by its UUID. The address of the service root, of the list of systems
                                or of the system itself works too.
                              maxLength: 512
                              type: string
                              x-kubernetes-validations:
                              - message: >-
                                  must be an http:// or https:// address with no user name or password, in which
                                  only {node} is filled in
                                rule: self.matches('^https?://([^/@{} ]|[{]node[}])+(/([^{} ]|[{]node[}])*)?$')
                            verifyIdentity:
                              default: true
                              description: Require the system's UUID to be the Node's systemUUID, in either byte order.
                              type: boolean
                          required:
                          - secretName
                          type: object
                          x-kubernetes-validations:
                          - message: needs url, nodes or both
                            rule: has(self.url) || has(self.nodes) && size(self.nodes) > 0
                        watchdog:
                          description: >-
                            Let a node that is cut off reset itself, so that after a known time it is not
                            running. Needs the chart's agent.enabled.
                          properties:
                            isolationTimeout:
                              default: 30s
                              description: >-
                                A node resets itself once it has reached neither enough witnesses nor the API
                                server for this long. From 10s to 10m.
                              maxLength: 32
                              type: string
                              x-kubernetes-validations:
                              - message: must be a duration with a unit, from 10s to 10m
                                rule: >-
                                  self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self) >=
                                  duration('10s') && duration(self) <= duration('10m')
                            powerOff:
                              default: true
                              description: >-
                                Once the grace period has ended, order the agent of a node that still runs to
                                reset it.
                              type: boolean
                            topologyKeys:
                              default:
                              - topology.kubernetes.io/zone
                              description: >-
                                The node labels that name failure domains. Witnesses are placed so that the
                                loss of any one domain resets no healthy node, and leaves no dead one without proof.
                              items:
                                maxLength: 317
                                type: string
                                x-kubernetes-validations:
                                - message: must be the key of a label, such as topology.kubernetes.io/zone
                                  rule: >-
                                    self.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')
                              maxItems: 4
                              type: array
                          type: object
                      type: object
                      x-kubernetes-validations:
                      - message: "must have exactly one of these: cloudShutdownTaint, nodeDeleted, redfish, proxmox, http, job, watchdog, gate"
                        rule: "[has(self.cloudShutdownTaint), has(self.nodeDeleted), has(self.redfish), has(self.proxmox), has(self.http), has(self.job), has(self.watchdog), has(self.gate)].exists_one(it, it)"
                    maxItems: 8
                    type: array
                  probeAfter:
                    default: 15s
                    description: >-
                      Once the node's Lease has not been renewed for this long, the operator starts
                      read-only checks for proof that the machine is off. Proof starts the recovery at
                      once, even while the Node still says Ready.
                    maxLength: 32
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a duration with a unit, from 1s to 87600h, such as 90s, 2m or 1h30m
                      rule: >-
                        type(self) == string && self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') &&
                        duration(self) >= duration('1s') && duration(self) <= duration('87600h')
                type: object
              gracePeriod:
                default: 2m
                description: >-
                  How long a node must be not Ready, and not renew its Lease, before it counts as
                  dead.
                maxLength: 32
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be a duration with a unit, from 1s to 87600h, such as 90s, 2m or 1h30m
                  rule: >-
                    type(self) == string && self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') &&
                    duration(self) >= duration('1s') && duration(self) <= duration('87600h')
              history:
                default:
                  ttl: 168h
                description: How long NodeRecovery records are kept.
                properties:
                  ttl:
                    default: 168h
                    description: >-
                      An ended record is deleted after this long. The cluster keeps the newest 500 at
                      most.
                    maxLength: 32
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a duration with a unit, from 1s to 87600h, such as 90s, 2m or 1h30m
                      rule: >-
                        type(self) == string && self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') &&
                        duration(self) >= duration('1s') && duration(self) <= duration('87600h')
                type: object
              limits:
                default:
                  maxConcurrent: 10
                  maxUnhealthy: 50%
                description: Limits that apply when many nodes fail at once.
                properties:
                  maxConcurrent:
                    default: 10
                    description: >-
                      How many nodes are recovered at once. A node gives up its slot after 60s
                      without progress. A tainted node with only volumes left to free also gives it up to a
                      node with more important pods, and waits for its turn.
                    format: int32
                    minimum: 1.0
                    type: integer
                  maxUnhealthy:
                    default: 50%
                    description: >-
                      With more nodes than this not Ready, a broken network is likelier than dead
                      machines, and nodes without proof are held. A count, or a percentage that must hold
                      both among the selected nodes and in the whole cluster. Excluded nodes are not
                      counted.
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a count of at least 1, or a percentage from 1% to 100%
                      rule: "type(self) == int ? self >= 1 : self.matches('^([1-9][0-9]?|100)%$')"
                type: object
              mode:
                default: Enforce
                description: >-
                  Enforce recovers nodes. Observe only reads power states and writes records of
                  what it would do; its one change to a Node is to note that a fence method has lied
                  about it.
                enum:
                - Enforce
                - Observe
                type: string
              nodeSelector:
                default: {}
                description: The nodes that this policy covers. Empty selects every node.
                properties:
                  matchExpressions:
                    description: Requirements that must all hold.
                    items:
                      properties:
                        key:
                          description: The label's name.
                          maxLength: 317
                          type: string
                          x-kubernetes-validations:
                          - message: keys must be label names, such as tier or example.com/tier
                            rule: >-
                              self.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')
                        operator:
                          description: How the label relates to the values.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          maxLength: 12
                          type: string
                        values:
                          description: The values, for In and NotIn.
                          items:
                            maxLength: 63
                            pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                            type: string
                          maxItems: 256
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn need values; Exists and DoesNotExist take none
                        rule: >-
                          (self.operator == 'In' || self.operator == 'NotIn') == (has(self.values) &&
                          size(self.values) > 0)
                    maxItems: 32
                    type: array
                  matchLabels:
                    additionalProperties:
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: "must be a label value: at most 63 letters, digits, '-', '_' or '.', with no punctuation at either end"
                        rule: self.matches('^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$')
                    description: Labels that must all be present, with these values.
                    maxProperties: 32
                    type: object
                    x-kubernetes-validations:
                    - message: keys must be label names, such as tier or example.com/tier
                      rule: >-
                        self.all(key,
                        key.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                type: object
              notify:
                description: >-
                  Webhooks that are told of recoveries. Nodes that fail together share one
                  message.
                items:
                  properties:
                    events:
                      default:
                      - Recovering
                      - Recovered
                      - NeedsAction
                      - Released
                      description: Which notifications to send.
                      items:
                        enum:
                        - Recovering
                        - Recovered
                        - NeedsAction
                        - Released
                        type: string
                      maxItems: 4
                      type: array
                    format:
                      description: >-
                        The service whose form of message to send. The default is Slack, which also
                        suits Mattermost, Rocket.Chat and a receiver of your own.
                      enum:
                      - Slack
                      - Discord
                      - Teams
                      - ntfy
                      - null
                      type: string
                    secretName:
                      description: >-
                        A Secret in the operator's namespace with the webhook's url, and optionally
                        token and ca.crt.
                      maxLength: 253
                      type: string
                      x-kubernetes-validations:
                      - message: must be the name of a Secret in the operator's namespace
                        rule: >-
                          self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                  required:
                  - secretName
                  type: object
                maxItems: 8
                type: array
              pods:
                default:
                  forceDeleteOwners:
                  - StatefulSet
                  namespaceSelector: {}
                  others: Delete
                  removeFinalizers: []
                  selector: {}
                description: Which pods of a dead node are deleted, and how.
                properties:
                  forceDeleteOwners:
                    default:
                    - StatefulSet
                    description: >-
                      Pods whose controller is of one of these kinds are force-deleted, highest pod
                      priority first. Each is Kind or Kind.group.
                    items:
                      maxLength: 317
                      type: string
                      x-kubernetes-validations:
                      - message: must be Kind or Kind.group, such as StatefulSet or Cluster.postgresql.cnpg.io
                        rule: self.matches('^[A-Z][A-Za-z0-9]*([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                    maxItems: 32
                    type: array
                  namespaceSelector:
                    default: {}
                    description: >-
                      Only pods in these namespaces are deleted. A stateful pod that is left out
                      stays on the node.
                    properties:
                      matchExpressions:
                        description: Requirements that must all hold.
                        items:
                          properties:
                            key:
                              description: The label's name.
                              maxLength: 317
                              type: string
                              x-kubernetes-validations:
                              - message: keys must be label names, such as tier or example.com/tier
                                rule: >-
                                  self.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')
                            operator:
                              description: How the label relates to the values.
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              maxLength: 12
                              type: string
                            values:
                              description: The values, for In and NotIn.
                              items:
                                maxLength: 63
                                pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                                type: string
                              maxItems: 256
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                          x-kubernetes-validations:
                          - message: In and NotIn need values; Exists and DoesNotExist take none
                            rule: >-
                              (self.operator == 'In' || self.operator == 'NotIn') == (has(self.values) &&
                              size(self.values) > 0)
                        maxItems: 32
                        type: array
                      matchLabels:
                        additionalProperties:
                          maxLength: 63
                          type: string
                          x-kubernetes-validations:
                          - message: "must be a label value: at most 63 letters, digits, '-', '_' or '.', with no punctuation at either end"
                            rule: self.matches('^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$')
                        description: Labels that must all be present, with these values.
                        maxProperties: 32
                        type: object
                        x-kubernetes-validations:
                        - message: keys must be label names, such as tier or example.com/tier
                          rule: >-
                            self.all(key,
                            key.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                    type: object
                  others:
                    default: Delete
                    description: "Other pods that have a controller: Delete gives them an ordinary delete, or a force delete if they hold an attached volume. Leave leaves them to Kubernetes."
                    enum:
                    - Delete
                    - Leave
                    type: string
                  removeFinalizers:
                    default: []
                    description: Finalizers that may be removed from a force-deleted pod.
                    items:
                      maxLength: 317
                      type: string
                      x-kubernetes-validations:
                      - message: must be a finalizer's whole name, such as example.com/protect
                        rule: >-
                          self.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')
                    maxItems: 32
                    type: array
                  requireProof:
                    description: A node that runs a pod with these labels is held until it is proven off.
                    properties:
                      matchExpressions:
                        description: Requirements that must all hold.
                        items:
                          properties:
                            key:
                              description: The label's name.
                              maxLength: 317
                              type: string
                              x-kubernetes-validations:
                              - message: keys must be label names, such as tier or example.com/tier
                                rule: >-
                                  self.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')
                            operator:
                              description: How the label relates to the values.
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              maxLength: 12
                              type: string
                            values:
                              description: The values, for In and NotIn.
                              items:
                                maxLength: 63
                                pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                                type: string
                              maxItems: 256
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                          x-kubernetes-validations:
                          - message: In and NotIn need values; Exists and DoesNotExist take none
                            rule: >-
                              (self.operator == 'In' || self.operator == 'NotIn') == (has(self.values) &&
                              size(self.values) > 0)
                        maxItems: 32
                        type: array
                      matchLabels:
                        additionalProperties:
                          maxLength: 63
                          type: string
                          x-kubernetes-validations:
                          - message: "must be a label value: at most 63 letters, digits, '-', '_' or '.', with no punctuation at either end"
                            rule: self.matches('^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$')
                        description: Labels that must all be present, with these values.
                        maxProperties: 32
                        type: object
                        x-kubernetes-validations:
                        - message: keys must be label names, such as tier or example.com/tier
                          rule: >-
                            self.all(key,
                            key.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                    type: object
                  selector:
                    default: {}
                    description: >-
                      Only pods with these labels are deleted. A stateful pod that is left out stays
                      on the node.
                    properties:
                      matchExpressions:
                        description: Requirements that must all hold.
                        items:
                          properties:
                            key:
                              description: The label's name.
                              maxLength: 317
                              type: string
                              x-kubernetes-validations:
                              - message: keys must be label names, such as tier or example.com/tier
                                rule: >-
                                  self.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')
                            operator:
                              description: How the label relates to the values.
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              maxLength: 12
                              type: string
                            values:
                              description: The values, for In and NotIn.
                              items:
                                maxLength: 63
                                pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                                type: string
                              maxItems: 256
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                          x-kubernetes-validations:
                          - message: In and NotIn need values; Exists and DoesNotExist take none
                            rule: >-
                              (self.operator == 'In' || self.operator == 'NotIn') == (has(self.values) &&
                              size(self.values) > 0)
                        maxItems: 32
                        type: array
                      matchLabels:
                        additionalProperties:
                          maxLength: 63
                          type: string
                          x-kubernetes-validations:
                          - message: "must be a label value: at most 63 letters, digits, '-', '_' or '.', with no punctuation at either end"
                            rule: self.matches('^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$')
                        description: Labels that must all be present, with these values.
                        maxProperties: 32
                        type: object
                        x-kubernetes-validations:
                        - message: keys must be label names, such as tier or example.com/tier
                          rule: >-
                            self.all(key,
                            key.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                    type: object
                type: object
              priority:
                default: 0
                description: >-
                  If several policies select a node, the one with the highest priority governs
                  it. A tie goes to a policy with fencing, and then to the first by name.
                format: int32
                type: integer
              release:
                default:
                  cleanupTimeout: 10m
                  mode: Automatic
                  requireReboot: false
                  stableFor: 30s
                description: When the taint comes off a node that has returned.
                properties:
                  cleanupTimeout:
                    default: 10m
                    description: >-
                      Once a returned node has been alive for this long without a break, it is
                      released with a warning, even if it is not Ready, still has volumes that have moved, or
                      may still run processes of its deleted pods.
                    maxLength: 32
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a duration with a unit, from 1s to 87600h, such as 90s, 2m or 1h30m
                      rule: >-
                        type(self) == string && self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') &&
                        duration(self) >= duration('1s') && duration(self) <= duration('87600h')
                  mode:
                    default: Automatic
                    description: >-
                      Automatic releases a node once it is stable and has let go of the pods and
                      volumes that moved. Manual waits for a person.
                    enum:
                    - Automatic
                    - Manual
                    type: string
                  requireReboot:
                    default: false
                    description: "Release only after the node's boot ID has changed. Under withoutProof: IfSafe, that is required anyway if a volume has moved whose old mount could come back to life."
                    type: boolean
                  stableFor:
                    default: 30s
                    description: How long a returned node must be alive and Ready without a break.
                    maxLength: 32
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a duration with a unit, from 1s to 87600h, such as 90s, 2m or 1h30m
                      rule: >-
                        type(self) == string && self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') &&
                        duration(self) >= duration('1s') && duration(self) <= duration('87600h')
                type: object
              suspend:
                default: false
                description: Stops every taint, delete and power-off. Nodes that return are still released.
                type: boolean
              taint:
                default:
                  addNoExecute: false
                description: How the out-of-service taint is applied.
                properties:
                  addNoExecute:
                    default: false
                    description: >-
                      Also add the NoExecute effect, once the operator's own deletes are done.
                      Kubernetes then evicts the pods that the operator skipped. It is left off, or taken off
                      again, if it would evict a stateful pod that stays, or start a loop.
                    type: boolean
                type: object
              volumes:
                default:
                  deleteAttachmentsAfter: 30s
                description: How the volumes of a dead node are freed.
                properties:
                  deleteAttachmentsAfter:
                    default: 30s
                    description: >-
                      A VolumeAttachment that no pod on the dead node uses is deleted if Kubernetes
                      has not cleared it after this long.
                    maxLength: 32
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a duration with a unit, from 1s to 87600h, such as 90s, 2m or 1h30m
                      rule: >-
                        type(self) == string && self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') &&
                        duration(self) >= duration('1s') && duration(self) <= duration('87600h')
                  fencedOnDetach:
                    description: >-
                      CSI drivers that you know to cut the old node off when they detach a volume,
                      beside the built-in list. Their attached ReadWriteOnce volumes may move without
                      proof.
                    items:
                      maxLength: 317
                      type: string
                      x-kubernetes-validations:
                      - message: must be a CSI driver's whole name, as kubectl get csidrivers shows it
                        rule: self.matches('^[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')
                    maxItems: 32
                    type: array
                type: object
              withoutProof:
                default: IfSafe
                description: >-
                  When a node may be recovered with no proof that it is off. IfSafe allows that
                  only if no volume could get two writers, and otherwise holds the node. Always
                  allows it for any storage, so a node that is only cut off can destroy data.
                enum:
                - IfSafe
                - Always
                type: string
            type: object
          status:
            default:
              observedGeneration: -1
            description: The state of the policy and its nodes, as the operator last saw it.
            properties:
              conditions:
                description: >-
                  Ready means that the policy is valid and in force, and stays True during an
                  outage. Stalled means that the spec is invalid. Protected means that every node with
                  stateful pods could be recovered without a person. The others are Recovering,
                  StormHold, FencingReady, NotifyReady and Overlapping.
                items:
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, for people.
                      type: string
                    observedGeneration:
                      description: The generation that this condition describes.
                      format: int64
                      type: integer
                    reason:
                      description: The cause, in one word.
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    type:
                      description: The condition's name.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - observedGeneration
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              decidesBy:
                description: "How a node is found to be dead: by the fence methods, by the timer, or only by a person's confirm."
                type: string
              fencingProblems:
                description: The first 25 reasons why fencing would fail if it were needed now.
                items:
                  properties:
                    message:
                      description: The cause.
                      type: string
                    method:
                      description: The method that fails; absent if the node has none.
                      type: string
                    node:
                      description: The node's name.
                      type: string
                  required:
                  - message
                  - node
                  type: object
                type: array
              governedNodes:
                description: Selected nodes for which no other policy takes precedence.
                format: int64
                type: integer
              neverProven:
                description: >-
                  The methods that can switch a machine off, and have never passed a drill on
                  some node.
                items:
                  properties:
                    firstNode:
                      description: The first of them.
                      type: string
                    method:
                      description: The method's key, such as redfish.
                      type: string
                    nodes:
                      description: On how many nodes it has never passed a drill with its present settings.
                      format: int64
                      type: integer
                  required:
                  - firstNode
                  - method
                  - nodes
                  type: object
                type: array
              nodes:
                description: The first 25 nodes in trouble, those being worked on first.
                items:
                  properties:
                    detail:
                      description: What is particular to this node, beyond its reason.
                      properties:
                        canBeFenced:
                          description: The machine is known to run, and a fence method could switch it off.
                          type: boolean
                        cannotBeConfirmed:
                          description: >-
                            A confirmation would be no proof, because the machine is known to run or its
                            Node is deleted.
                          type: boolean
                        message:
                          description: Which pod, volume or fence method it is about, and what to do.
                          type: string
                        rule:
                          description: The field of the policy that causes the wait.
                          type: string
                      required:
                      - message
                      type: object
                    maintenance:
                      description: The node is cordoned and has no stateful pod.
                      type: boolean
                    name:
                      description: The node's name.
                      type: string
                    phase:
                      description: Waiting while the grace period runs, and then the phase of its NodeRecovery.
                      type: string
                    pods:
                      description: "Its stateful pods as namespace/name, once they have been listed: the first ten."
                      items:
                        type: string
                      type: array
                    reason:
                      description: Why it is in that phase.
                      type: string
                    until:
                      description: When the present wait ends, if it has an end.
                      format: date-time
                      type: string
                    zone:
                      description: The node's zone, if it has one.
                      type: string
                  required:
                  - name
                  - phase
                  - reason
                  type: object
                type: array
              observedGeneration:
                default: -1
                description: >-
                  The generation that this status describes; -1 until the operator has seen the
                  policy.
                format: int64
                type: integer
              recoveringNodes:
                description: Nodes that are being recovered, are out of service, or await release.
                format: int64
                type: integer
              selectedNodes:
                description: Nodes that the selector matches.
                format: int64
                type: integer
              shortOutages:
                description: "The times that a node was unreachable, and came back inside its grace period: the longest 100 within history.ttl."
                items:
                  properties:
                    endedAt:
                      description: When its kubelet was heard again.
                      format: date-time
                      type: string
                    lasted:
                      description: How much of its grace period had passed.
                      type: string
                    node:
                      description: The node's name.
                      type: string
                  required:
                  - endedAt
                  - lasted
                  - node
                  type: object
                type: array
              troubledNodes:
                description: Nodes in trouble, apart from those in maintenance.
                format: int64
                type: integer
              unhealthyNodes:
                description: Selected nodes that are not Ready.
                format: int64
                type: integer
            type: object
        title: NodeRecoveryPolicy
        type: object
    served: true
    storage: true
    subresources:
      status: {}
