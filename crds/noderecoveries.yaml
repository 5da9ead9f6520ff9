# Generated from src/api. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: noderecoveries.noderecovery.dev
spec:
  group: noderecovery.dev
  names:
    categories:
    - node-recovery
    kind: NodeRecovery
    plural: noderecoveries
    shortNames:
    - nr
    singular: noderecovery
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.nodeName
      name: Node
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.reason
      name: Reason
      type: string
    - jsonPath: .status.evidence
      name: Evidence
      type: string
    - jsonPath: .spec.policyName
      name: Policy
      type: string
    - jsonPath: .status.mode
      name: Mode
      type: string
    - jsonPath: .status.servingOfStranded
      name: Serving
      type: string
    - jsonPath: .status.downtime
      name: Downtime
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          The record of one node outage, written by the operator. Editing or deleting it
          changes no recovery.
        properties:
          spec:
            description: The node and the policy that this record is about.
            properties:
              nodeName:
                description: The node's name.
                type: string
              nodeUID:
                description: The node's UID, which tells it from a later node of the same name.
                type: string
              policyName:
                description: The policy that governs the recovery.
                type: string
              zone:
                description: The node's zone, if it has one.
                type: string
            required:
            - nodeName
            - nodeUID
            - policyName
            type: object
          status:
            description: What has happened so far.
            properties:
              allowedBy:
                description: "The rule that allowed a recovery with no proof: NoVolumeAtRisk, BuiltInDriver, DeclaredDriver, Always or FallbackAfter."
                type: string
              detail:
                description: What is particular to this node, beyond its reason. The message includes it.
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
              downtime:
                description: From silentSince until the last of them served. Absent until then.
                type: string
              endedAt:
                description: When the recovery ended.
                format: date-time
                type: string
              evidence:
                description: >-
                  The kind of proof that the node is off, or with Gate that it is off or cut off.
                  Assumed means that there is none, and only a timer has run out.
                type: string
              heldBy:
                description: The pod whose need for proof holds the node, as namespace/name.
                type: string
              leftOff:
                description: The operator has ordered the machine off, and will not switch it on.
                type: boolean
              maintenance:
                description: >-
                  The node was cordoned and had no stateful pod, so its outage is maintenance and
                  nobody is told of it.
                type: boolean
              message:
                description: What the reason means, and what a person can do.
                type: string
              mode:
                description: Observe marks a record of what would have been done.
                enum:
                - Enforce
                - Observe
                type: string
              noticedAt:
                description: >-
                  When the operator first saw the node in trouble, if that was before the record
                  began.
                format: date-time
                type: string
              notified:
                description: >-
                  What has been queued for the policy's webhooks, so that a new leader does not
                  repeat it.
                items:
                  type: string
                type: array
              overrides:
                description: Who confirmed, fenced, drilled or released the node, and why.
                items:
                  properties:
                    action:
                      description: >-
                        Confirm, Release, Fence, Drill, or Pause for a pause of the policy that held
                        the node.
                      type: string
                    reason:
                      description: The reason that they gave.
                      type: string
                    time:
                      description: When they did it. For a pause, when it began to hold the node.
                      format: date-time
                      type: string
                    user:
                      description: >-
                        Who ran the command, as the API server names them. Absent for a pause, or if
                        the annotation was set in another way.
                      type: string
                  required:
                  - action
                  type: object
                type: array
              phase:
                description: >-
                  Held, Fencing, Clearing, OutOfService, Releasing, Released, Retired or
                  Cancelled.
                type: string
              pods:
                description: >-
                  What became of each pod, those that need attention first. At most 1,000
                  stateful pods and 150 others are listed.
                items:
                  properties:
                    availability:
                      description: "For a stateful pod: Down, Serving, NotWanted, WithoutData or Unknown."
                      type: string
                    downtime:
                      description: >-
                        From silentSince until the replacement was Ready. If its node failed twice,
                        this is for the second time.
                      type: string
                    fate:
                      description: What became of it.
                      type: string
                    following:
                      description: What a new leader needs to go on following the pod.
                      properties:
                        byClaim:
                          description: >-
                            The pod had ended and left its volume attached, so its replacement is whichever
                            pod uses the claim. Until that is found, the entry has the claim's name.
                          type: boolean
                        claims:
                          description: The claims that the replacement will use, as namespace/name.
                          items:
                            type: string
                          type: array
                        downAgainSince:
                          description: "If it had served again on the node, and the node failed anew: that failure's last heartbeat."
                          format: date-time
                          type: string
                        hasLocalData:
                          description: The pod's data is on the dead node.
                          type: boolean
                        overdue:
                          description: It was still down a minute after the node was cleared.
                          type: boolean
                        ownerApiVersion:
                          description: The API version of the pod's owner.
                          type: string
                        ownerUID:
                          description: The UID of the pod's owner.
                          type: string
                        selector:
                          description: >-
                            A label selector that finds the replacement. Absent if that will have the pod's
                            own name.
                          type: string
                        since:
                          description: >-
                            When the pod left the node, or the recovery ended. It is followed for an hour
                            from then.
                          format: date-time
                          type: string
                        wait:
                          description: What the replacement was last seen to wait for.
                          properties:
                            message:
                              description: The cause, in the words of the scheduler, the attacher or the kubelet.
                              type: string
                            reason:
                              description: The cause, in one word.
                              type: string
                          required:
                          - message
                          - reason
                          type: object
                      type: object
                    message:
                      description: The reason for that fate, and what its replacement is waiting for.
                      type: string
                    name:
                      description: The pod, as namespace/name.
                      type: string
                    owner:
                      description: A stateful pod's controller, as Kind/name.
                      type: string
                    replacement:
                      description: >-
                        The pod that serves in its place. That is the same pod, if it stayed until its
                        node returned.
                      properties:
                        name:
                          description: The pod, as namespace/name.
                          type: string
                        node:
                          description: Its node, once it has one.
                          type: string
                        readyAt:
                          description: When it became Ready.
                          format: date-time
                          type: string
                      required:
                      - name
                      type: object
                    uid:
                      description: Its UID, which tells it from its replacement.
                      type: string
                  required:
                  - fate
                  - name
                  - uid
                  type: object
                type: array
              reason:
                description: The rule or step that the recovery is at.
                type: string
              serving:
                description: How many of them serve again.
                format: int64
                type: integer
              servingOfStranded:
                description: The same two numbers as one column, such as 3/4.
                type: string
              silentSince:
                description: The node's last heartbeat.
                format: date-time
                type: string
              startedAt:
                description: "When the recovery began: the node's grace period ended, or it was proven off."
                format: date-time
                type: string
              stranded:
                description: How many stateful pods were on the node. Absent until its pods have been listed.
                format: int64
                type: integer
              taintedAt:
                description: When the out-of-service taint was first seen on the node.
                format: date-time
                type: string
              timeline:
                description: The steps, oldest first. If there are too many, those in the middle are dropped.
                items:
                  properties:
                    message:
                      description: What the reason means.
                      type: string
                    phase:
                      description: The phase from then on.
                      type: string
                    reason:
                      description: The reason from then on.
                      type: string
                    time:
                      description: When the step began.
                      format: date-time
                      type: string
                  required:
                  - message
                  - phase
                  - reason
                  - time
                  type: object
                type: array
              volumes:
                description: >-
                  What became of each attached volume; at most 150, those that need attention
                  first.
                items:
                  properties:
                    fate:
                      description: What became of its attachment to the node.
                      type: string
                    message:
                      description: The reason for that fate.
                      type: string
                    name:
                      description: The PersistentVolume, or the VolumeAttachment if it has none.
                      type: string
                  required:
                  - fate
                  - name
                  type: object
                type: array
              waitingUntil:
                description: When the present wait ends, if it has an end.
                format: date-time
                type: string
              warnings:
                description: Things that a person should look into.
                items:
                  properties:
                    message:
                      description: What happened.
                      type: string
                    reason:
                      description: The kind of warning.
                      type: string
                  required:
                  - message
                  - reason
                  type: object
                type: array
              wouldDelete:
                description: "Under Observe: the first 150 pods that Enforce would have deleted when the node became due."
                items:
                  type: string
                type: array
            required:
            - message
            - mode
            - phase
            - reason
            - startedAt
            type: object
        required:
        - spec
        title: NodeRecovery
        type: object
    served: true
    storage: true
