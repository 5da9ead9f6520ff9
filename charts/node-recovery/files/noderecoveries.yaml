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
            required:
            - nodeName
            - nodeUID
            - policyName
            type: object
          status:
            description: What has happened so far.
            properties:
              endedAt:
                description: When the recovery ended.
                format: date-time
                type: string
              evidence:
                description: >-
                  The kind of proof that the node is off. Assumed means that there is none, and
                  only a timer has run out.
                type: string
              message:
                description: What the reason means, and what a person can do.
                type: string
              mode:
                description: Observe marks a record of what would have been done.
                enum:
                - Enforce
                - Observe
                type: string
              phase:
                description: Held, Fencing, Clearing, OutOfService, Releasing, Released or Cancelled.
                type: string
              pods:
                description: What became of each pod; at most 150, those that need attention first.
                items:
                  properties:
                    fate:
                      description: What became of it.
                      type: string
                    message:
                      description: The reason for that fate.
                      type: string
                    name:
                      description: The pod, as namespace/name.
                      type: string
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
              startedAt:
                description: "When the recovery began: the node's grace period ended, or it was proven off."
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
