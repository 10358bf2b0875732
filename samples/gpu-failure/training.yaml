# Two pods of 4 GPUs each. If a GPU under them goes bad, both move.
apiVersion: workload.codeflare.dev/v1beta2
kind: AppWrapper
metadata:
  name: training
  labels:
    kueue.x-k8s.io/queue-name: default-queue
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
        backoffLimit: 0
        template:
          spec:
            restartPolicy: Never
            containers:
            - name: train
              image: busybox:1.37
              command: [sh, -c, "echo training; sleep 15"]
              resources:
                limits:
                  nvidia.com/gpu: 4
