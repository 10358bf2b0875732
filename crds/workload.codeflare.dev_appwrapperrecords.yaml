# Generated from src/api. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: appwrapperrecords.workload.codeflare.dev
spec:
  group: workload.codeflare.dev
  names:
    kind: AppWrapperRecord
    listKind: AppWrapperRecordList
    plural: appwrapperrecords
    singular: appwrapperrecord
  scope: Namespaced
  versions:
  - name: v1beta2
    schema:
      openAPIV3Schema:
        description: The history of one AppWrapper that has ended.
        properties:
          cluster:
            description: The cluster that MultiKueue last ran it on.
            type: string
          endedAt:
            format: date-time
            type: string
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
          gpus:
            description: The GPUs of its quota.
            format: double
            type: number
          lastAttempt:
            description: The last attempt, whatever came of it.
            properties:
              number:
                format: int64
                type: integer
              readyAt:
                format: date-time
                type: string
              startedAt:
                format: date-time
                type: string
            type: object
          name:
            description: The AppWrapper's name.
            type: string
          outcome:
            description: Succeeded, Failed or Deleted.
            type: string
          queue:
            description: Its LocalQueue.
            type: string
          reason:
            description: Why it failed.
            type: string
          startedAt:
            description: When its first attempt began.
            format: date-time
            type: string
          submittedAt:
            format: date-time
            type: string
          timeSpent:
            description: Where its time went.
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
          uid:
            description: The AppWrapper's UID.
            type: string
          user:
            description: Who submitted it.
            type: string
        type: object
    served: true
    storage: true
