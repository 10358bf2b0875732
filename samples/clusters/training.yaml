# Two pods of 4 GPUs each. Nothing in it says where it runs; its queue does.
apiVersion: workload.codeflare.dev/v1beta2
kind: AppWrapper
metadata:
  name: training
  labels:
    kueue.x-k8s.io/queue-name: default-queue
  annotations:
    workload.codeflare.dev.appwrapper/retryPausePeriodDuration: 1s
spec:
  components:
  - template:
      apiVersion: batch/v1
      kind: Job
      metadata:
        name: training
      spec:
        completionMode: Indexed
        parallelism: 2
        completions: 2
        template:
          spec:
            restartPolicy: Never
            containers:
            - name: train
              image: busybox:1.37
              command: [sh, -c, "echo training; sleep 3600"]
              resources:
                limits:
                  nvidia.com/gpu: 4
