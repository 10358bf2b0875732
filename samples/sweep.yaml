# A sweep of four trials, two at a time. A bad trial or a bad node costs none of the others.
apiVersion: workload.codeflare.dev/v1beta2
kind: AppWrapper
metadata:
  name: sample-sweep
  labels:
    kueue.x-k8s.io/queue-name: default-queue
spec:
  components:
  # Created once, and kept until the AppWrapper is deleted.
  - annotations:
      workload.codeflare.dev.appwrapper/lifetime: appwrapper
    template:
      apiVersion: v1
      kind: ConfigMap
      metadata:
        name: sample-sweep
      data:
        RATES: 0.1 0.03 0.01 0.003
  - template:
      apiVersion: batch/v1
      kind: Job
      metadata:
        name: sample-sweep
      spec:
        completionMode: Indexed
        completions: 4
        parallelism: 2
        backoffLimitPerIndex: 1
        template:
          spec:
            restartPolicy: Never
            containers:
            - name: main
              image: busybox:1.37
              command: [sh, -c, "echo trial $JOB_COMPLETION_INDEX of $RATES; sleep 2"]
              envFrom:
              - configMapRef:
                  name: sample-sweep
              resources:
                requests:
                  cpu: 1
