# Three steps from one `kubectl apply`. Each waits, with no quota, for the one before it to succeed.
apiVersion: workload.codeflare.dev/v1beta2
kind: AppWrapper
metadata:
  name: prepare
  labels:
    kueue.x-k8s.io/queue-name: default-queue
spec:
  components:
  - template:
      apiVersion: batch/v1
      kind: Job
      metadata:
        name: prepare
      spec:
        template:
          spec:
            restartPolicy: Never
            containers:
            - {name: main, image: "busybox:1.37", command: [sh, -c, "echo prepared; sleep 1"]}
---
apiVersion: workload.codeflare.dev/v1beta2
kind: AppWrapper
metadata:
  name: train
  labels:
    kueue.x-k8s.io/queue-name: default-queue
  annotations:
    workload.codeflare.dev.appwrapper/after: prepare
    workload.codeflare.dev.appwrapper/timeLimitDuration: 24h
    workload.codeflare.dev.appwrapper/timeLimitSignal: USR1@5m
    workload.codeflare.dev.appwrapper/onTimeLimit: requeue
spec:
  components:
  - template:
      apiVersion: batch/v1
      kind: Job
      metadata:
        name: train
      spec:
        template:
          spec:
            restartPolicy: Never
            containers:
            - name: main
              image: busybox:1.37
              command: [sh, -c, "trap 'echo saving' USR1; echo training; sleep 3600 & wait"]
              resources:
                limits:
                  nvidia.com/gpu: 4
---
apiVersion: workload.codeflare.dev/v1beta2
kind: AppWrapper
metadata:
  name: evaluate
  labels:
    kueue.x-k8s.io/queue-name: default-queue
  annotations:
    workload.codeflare.dev.appwrapper/after: train
spec:
  components:
  - template:
      apiVersion: batch/v1
      kind: Job
      metadata:
        name: evaluate
      spec:
        template:
          spec:
            restartPolicy: Never
            containers:
            - {name: main, image: "busybox:1.37", command: [sh, -c, "echo evaluated; sleep 1"]}
