# Generated from src/api. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: appwrappers.workload.codeflare.dev
spec:
  group: workload.codeflare.dev
  names:
    kind: AppWrapper
    listKind: AppWrapperList
    plural: appwrappers
    shortNames:
    - aw
    singular: appwrapper
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Status
      type: string
    - jsonPath: .status.conditions[?(@.type=="QuotaReserved")].status
      name: Quota Reserved
      type: string
    - jsonPath: .status.conditions[?(@.type=="ResourcesDeployed")].status
      name: Resources Deployed
      type: string
    - jsonPath: .status.conditions[?(@.type=="Unhealthy")].status
      name: Unhealthy
      type: string
    - jsonPath: .status.resettingCount
      name: Retries
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.lastFailureReason
      name: Last Failure
      priority: 1
      type: string
    name: v1beta2
    schema:
      openAPIV3Schema:
        description: A group of resources that is queued, deployed, watched and retried as one job.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: The resources to run as one job.
            properties:
              components:
                description: The wrapped resources, created in this order.
                items:
                  description: One wrapped resource.
                  properties:
                    annotations:
                      additionalProperties:
                        type: string
                      description: >-
                        Settings for this component, such as
                        workload.codeflare.dev.appwrapper/auxiliary.
                      type: object
                    podSetInfos:
                      description: What Kueue's admission adds to each pod set.
                      items:
                        description: Additions to one pod template.
                        properties:
                          annotations:
                            additionalProperties:
                              type: string
                            description: Annotations to add.
                            type: object
                          labels:
                            additionalProperties:
                              type: string
                            description: Labels to add.
                            type: object
                          nodeSelector:
                            additionalProperties:
                              type: string
                            description: Node selector entries to add.
                            type: object
                          schedulingGates:
                            description: Scheduling gates to add.
                            items:
                              description: A scheduling gate, as in a pod's spec.
                              properties:
                                name:
                                  type: string
                              required:
                              - name
                              type: object
                            type: array
                          tolerations:
                            description: Tolerations to append.
                            items:
                              description: A toleration, as in a pod's spec.
                              properties:
                                effect:
                                  type: string
                                key:
                                  type: string
                                operator:
                                  type: string
                                tolerationSeconds:
                                  format: int64
                                  type: integer
                                value:
                                  type: string
                              type: object
                            type: array
                        type: object
                      type: array
                    podSets:
                      description: >-
                        Where the template's pod templates are, and how many pods each makes. Inferred
                        for known kinds.
                      items:
                        description: Identical pods.
                        properties:
                          annotations:
                            additionalProperties:
                              type: string
                            description: Hints for Kueue's topology-aware scheduling.
                            type: object
                          path:
                            description: The way to the pod template, such as template.spec.template.
                            type: string
                          replicas:
                            description: The number of pods. Absent means 1.
                            format: int32
                            type: integer
                        required:
                        - path
                        type: object
                      type: array
                    template:
                      description: The resource, whole.
                      type: object
                      x-kubernetes-embedded-resource: true
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                  - template
                  type: object
                type: array
              managedBy:
                description: >-
                  The controller that runs this AppWrapper. Absent means
                  workload.codeflare.dev/appwrapper-controller.
                type: string
              suspend:
                description: While true, none of the wrapped resources may exist. Kueue sets and clears it.
                type: boolean
            required:
            - components
            type: object
          status:
            description: What the operator has observed and done.
            properties:
              agentWithdrawn:
                description: >-
                  The agent has kept one of its pods from starting, so its pods get none from now
                  on.
                type: boolean
              attempt:
                description: The current or last attempt.
                properties:
                  concludedAt:
                    description: >-
                      When the last component so far was seen to succeed, or the workload failed for
                      good.
                    format: date-time
                    type: string
                  deployedBy:
                    description: The attempt that made the pods, if this one is a restart in place.
                    format: int32
                    type: integer
                  firstFailure:
                    description: >-
                      The first sign of trouble, kept while a grace period runs because its pod may
                      not last.
                    properties:
                      attempt:
                        description: The attempt's number.
                        format: int32
                        type: integer
                      cause:
                        description: "The party at fault: Workload, Disruption or Preemption."
                        type: string
                      container:
                        description: This container of the pod failed first.
                        type: string
                      disruption:
                        description: |-
                          For a Disruption, its kind: NodeFlagged, NodeLost, NodeFault, Evicted, Drained, Deleted, Unschedulable,
                          Obstructed, Stalled, Interrupted, AgentWithdrawn or UnstableRestart.
                        type: string
                      exitCode:
                        description: The container's exit code.
                        format: int32
                        type: integer
                      exitCodeExempt:
                        description: >-
                          The exit-code rules pass over this code, as the kubelet or the node caused it,
                          or it is a sidecar's.
                        type: boolean
                      lostSeconds:
                        description: The time spent recovering from it, up to timeSpent.until.
                        format: int64
                        type: integer
                      message:
                        description: What happened, in at most 1 KiB. The end of a log keeps its lines.
                        type: string
                      node:
                        description: The node that the pod was on.
                        type: string
                      nodeIsBlameless:
                        description: "The failure says nothing against that node: the pod's own spec or memory use caused it, or the evidence is a tie."
                        type: boolean
                      pod:
                        description: The first pod to fail.
                        type: string
                      provisional:
                        description: >-
                          Present while the blame may yet shift to a node, or to a pod that failed
                          earlier.
                        properties:
                          resources:
                            description: The resources that the pod asked for. If absent, any flag on its node counts.
                            items:
                              type: string
                            type: array
                          since:
                            description: When the wait for word of a node began.
                            format: date-time
                            type: string
                        type: object
                      rank:
                        description: The rank that failed first or that hangs, as the pod's agent saw it.
                        format: int64
                        type: integer
                      readyAt:
                        description: When its pods were first ready.
                        format: date-time
                        type: string
                      reason:
                        description: The reason that the Unhealthy condition gave.
                        type: string
                      recurs:
                        description: >-
                          The crash came after about the same running time as the one before it, so its
                          retry never lapses.
                        type: boolean
                      remedy:
                        description: |-
                          What was done about it: RestartInPlace, ReplacePod, Reset, Requeue or Fail. Absent for a preemption, and in
                          records of earlier releases.
                        type: string
                      startedAt:
                        description: When the attempt started.
                        format: date-time
                        type: string
                      time:
                        description: When the trouble began.
                        format: date-time
                        type: string
                    type: object
                  number:
                    description: Counts from 1, across retries, disruptions and preemptions.
                    format: int32
                    type: integer
                  podsAreHeld:
                    description: >-
                      A finalizer holds the attempt's pods until their ends are stored, so work
                      counts as finished only on a pod's word.
                    type: boolean
                  podsAreStamped:
                    description: >-
                      The attempt's pods carry the AppWrapper's UID, so that pods without it are
                      somebody else's.
                    type: boolean
                  progressedAt:
                    description: "When the components last moved on: they were created, began a stage, restarted or got past an obstacle."
                    format: date-time
                    type: string
                  readinessChangedAt:
                    description: When enough pods last came to run, or ceased to.
                    format: date-time
                    type: string
                  readyAt:
                    description: When enough pods first ran.
                    format: date-time
                    type: string
                  removalBeganAt:
                    description: When the removal of the attempt's resources began.
                    format: date-time
                    type: string
                  removedAt:
                    description: When the last of the attempt's resources had gone.
                    format: date-time
                    type: string
                  restartableFrom:
                    description: >-
                      From this time on, the agents keep their containers running after a crash, for
                      a restart in place.
                    format: date-time
                    type: string
                  revision:
                    description: How often the templates had been edited when its pods were made.
                    format: int32
                    type: integer
                  silentSince:
                    description: The last output, while the job has been silent for far longer than ever before.
                    format: date-time
                    type: string
                  spareNodes:
                    description: The nodes that spares have given up for the pods that are being replaced.
                    items:
                      type: string
                    type: array
                  startedAt:
                    description: When the attempt began.
                    format: date-time
                    type: string
                  supervision:
                    description: Present if the attempt's pods are to have agents.
                    properties:
                      acceptedUpTo:
                        description: The agent of every rank that was created up to this time has taken these terms.
                        format: date-time
                        type: string
                      closedAt:
                        description: >-
                          One of the witnesses has vouched for no rank of this attempt after this time,
                          and never will.
                        format: date-time
                        type: string
                      epoch:
                        description: Counts the changes of witnesses.
                        format: int32
                        type: integer
                      gang:
                        description: The indexes of the components whose pods are the gang.
                        items:
                          format: int32
                          type: integer
                        type: array
                      witnesses:
                        description: The UIDs of the pods whose agents vouch for the gang.
                        items:
                          type: string
                        type: array
                    type: object
                  troubledAt:
                    description: >-
                      When the present trouble was noticed. The failure grace and the pause before a
                      retry run from this time.
                    format: date-time
                    type: string
                  wasReady:
                    description: Enough pods have run at some time in this attempt.
                    type: boolean
                type: object
              componentStatus:
                description: One entry for each component, in the same order.
                items:
                  description: The state of one wrapped resource.
                  properties:
                    apiVersion:
                      description: The resource's API version. Empty before the first attempt.
                      type: string
                    conditions:
                      description: >-
                        ResourcesDeployed, Staged if it starts in stages, and Succeeded once that has
                        been seen.
                      items:
                        description: One aspect of the current state.
                        properties:
                          lastTransitionTime:
                            description: When the status last changed.
                            format: date-time
                            type: string
                          message:
                            description: Why, in a sentence.
                            maxLength: 32768
                            type: string
                          observedGeneration:
                            description: The generation that the writer saw.
                            format: int64
                            minimum: 0
                            type: integer
                          reason:
                            description: Why, in one word.
                            maxLength: 1024
                            minLength: 1
                            pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                            type: string
                          status:
                            enum:
                            - "True"
                            - "False"
                            - Unknown
                            type: string
                          type:
                            description: The aspect.
                            maxLength: 316
                            pattern: >-
                              ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                            type: string
                        required:
                        - type
                        - status
                        - reason
                        - message
                        - lastTransitionTime
                        type: object
                      type: array
                      x-kubernetes-list-map-keys:
                      - type
                      x-kubernetes-list-type: map
                    done:
                      description: The component has succeeded, and no later attempt makes it again.
                      type: boolean
                    finished:
                      description: The work that its pods have finished, in this attempt and earlier ones.
                      items:
                        description: The finished completions of one pod set.
                        properties:
                          indexes:
                            description: >-
                              The completions, as in "0-3,7". Those of a pod set's second Job are numbered on
                              from those of its first.
                            type: string
                          path:
                            description: The pod set's path.
                            type: string
                        type: object
                      type: array
                    kind:
                      description: The resource's kind. Empty before the first attempt.
                      type: string
                    name:
                      description: The resource's name. Empty before the first attempt.
                      type: string
                    podSets:
                      description: The declared pod sets, or else the inferred ones.
                      items:
                        description: Identical pods.
                        properties:
                          annotations:
                            additionalProperties:
                              type: string
                            description: Hints for Kueue's topology-aware scheduling.
                            type: object
                          path:
                            description: The way to the pod template, such as template.spec.template.
                            type: string
                          replicas:
                            description: The number of pods. Absent means 1.
                            format: int32
                            type: integer
                        required:
                        - path
                        type: object
                      type: array
                    restarts:
                      description: How often its own controller has restarted all its pods in this attempt.
                      format: int32
                      type: integer
                  required:
                  - name
                  - kind
                  - apiVersion
                  - podSets
                  type: object
                type: array
              conditions:
                description: |-
                  QuotaReserved, ResourcesDeployed, PodsReady, Unhealthy, DeletingResources, Supervised, Silent, AwaitingFence,
                  AwaitingPredecessors, NodeLeaving and Obstructed; at the end, Succeeded or Failed.
                items:
                  description: One aspect of the current state.
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: Why, in a sentence.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: The generation that the writer saw.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: Why, in one word.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: The aspect.
                      maxLength: 316
                      pattern: >-
                        ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              disruptionCount:
                description: Restarts counted against the disruption limit so far.
                format: int32
                type: integer
              earlierCharges:
                description: >-
                  What the records that have left failures were charged, for the retry window.
                  The last 100, oldest first.
                items:
                  description: A retry or a restart that was counted against a limit.
                  properties:
                    cause:
                      description: Workload or Disruption.
                      type: string
                    recurs:
                      description: The charge never lapses.
                      type: boolean
                    time:
                      description: When the trouble began.
                      format: date-time
                      type: string
                  type: object
                type: array
              failures:
                description: The last 10 attempts that ended without success, oldest first.
                items:
                  description: Why an attempt ended.
                  properties:
                    attempt:
                      description: The attempt's number.
                      format: int32
                      type: integer
                    cause:
                      description: "The party at fault: Workload, Disruption or Preemption."
                      type: string
                    container:
                      description: This container of the pod failed first.
                      type: string
                    disruption:
                      description: |-
                        For a Disruption, its kind: NodeFlagged, NodeLost, NodeFault, Evicted, Drained, Deleted, Unschedulable,
                        Obstructed, Stalled, Interrupted, AgentWithdrawn or UnstableRestart.
                      type: string
                    exitCode:
                      description: The container's exit code.
                      format: int32
                      type: integer
                    exitCodeExempt:
                      description: >-
                        The exit-code rules pass over this code, as the kubelet or the node caused it,
                        or it is a sidecar's.
                      type: boolean
                    lostSeconds:
                      description: The time spent recovering from it, up to timeSpent.until.
                      format: int64
                      type: integer
                    message:
                      description: What happened, in at most 1 KiB. The end of a log keeps its lines.
                      type: string
                    node:
                      description: The node that the pod was on.
                      type: string
                    nodeIsBlameless:
                      description: "The failure says nothing against that node: the pod's own spec or memory use caused it, or the evidence is a tie."
                      type: boolean
                    pod:
                      description: The first pod to fail.
                      type: string
                    provisional:
                      description: >-
                        Present while the blame may yet shift to a node, or to a pod that failed
                        earlier.
                      properties:
                        resources:
                          description: The resources that the pod asked for. If absent, any flag on its node counts.
                          items:
                            type: string
                          type: array
                        since:
                          description: When the wait for word of a node began.
                          format: date-time
                          type: string
                      type: object
                    rank:
                      description: The rank that failed first or that hangs, as the pod's agent saw it.
                      format: int64
                      type: integer
                    readyAt:
                      description: When its pods were first ready.
                      format: date-time
                      type: string
                    reason:
                      description: The reason that the Unhealthy condition gave.
                      type: string
                    recurs:
                      description: >-
                        The crash came after about the same running time as the one before it, so its
                        retry never lapses.
                      type: boolean
                    remedy:
                      description: |-
                        What was done about it: RestartInPlace, ReplacePod, Reset, Requeue or Fail. Absent for a preemption, and in
                        records of earlier releases.
                      type: string
                    startedAt:
                      description: When the attempt started.
                      format: date-time
                      type: string
                    time:
                      description: When the trouble began.
                      format: date-time
                      type: string
                  type: object
                type: array
              finishedAt:
                description: When it had ended and given up its quota.
                format: date-time
                type: string
              inherited:
                description: What of its record a MultiKueue worker took over from earlier copies.
                properties:
                  attempt:
                    description: The attempts up to this number ran elsewhere, or in another copy.
                    format: int64
                    type: integer
                  timeSpent:
                    description: Their time.
                    properties:
                      queued:
                        description: Without quota, and not finished.
                        format: int64
                        type: integer
                      recovering:
                        description: With quota, from a fault or a preemption until its pods are ready again.
                        format: int64
                        type: integer
                      running:
                        description: With its pods ready and well.
                        format: int64
                        type: integer
                      starting:
                        description: With quota, waiting for the pods of its first attempt or of a later stage.
                        format: int64
                        type: integer
                      until:
                        description: The sums reach to this time. What has passed since belongs to the present state.
                        format: date-time
                        type: string
                    type: object
                type: object
              lastFailureReason:
                description: The reason of the last entry of failures.
                type: string
              phase:
                description: >-
                  Suspended, Resuming, Running, Resetting, Suspending, Succeeded, Failed or
                  Terminating.
                type: string
              queuedAt:
                description: >-
                  Its place in the queue counts from this time, at which its predecessors had
                  succeeded or its time was up.
                format: date-time
                type: string
              resettingCount:
                description: Retries charged so far, less those refunded.
                format: int32
                type: integer
              startedAt:
                description: When its first attempt began.
                format: date-time
                type: string
              timeLimit:
                description: The time limit of its present or last admission.
                properties:
                  asked:
                    description: The annotations that it was worked out from.
                    type: string
                  endsAt:
                    description: When the pods are told to stop.
                    format: date-time
                    type: string
                  signal:
                    description: The signal, such as USR1.
                    type: string
                  warnsAt:
                    description: When the programs get the signal.
                    format: date-time
                    type: string
                type: object
              timeSpent:
                description: Where its time has gone.
                properties:
                  queued:
                    description: Without quota, and not finished.
                    format: int64
                    type: integer
                  recovering:
                    description: With quota, from a fault or a preemption until its pods are ready again.
                    format: int64
                    type: integer
                  running:
                    description: With its pods ready and well.
                    format: int64
                    type: integer
                  starting:
                    description: With quota, waiting for the pods of its first attempt or of a later stage.
                    format: int64
                    type: integer
                  until:
                    description: The sums reach to this time. What has passed since belongs to the present state.
                    format: date-time
                    type: string
                type: object
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
