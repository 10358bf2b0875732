# Four pods of 8 GPUs each. None is created until there is room for all.
apiVersion: workload.codeflare.dev/v1beta2
kind: AppWrapper
metadata:
  name: gang
  labels:
    kueue.x-k8s.io/queue-name: autoscaled
spec:
  components:
  - template:
      apiVersion: batch/v1
      kind: Job
      metadata:
        name: gang
      spec:
        completionMode: Indexed
        parallelism: 4
        completions: 4
        backoffLimit: 0
        template:
          spec:
            restartPolicy: Never
            containers:
            - name: train
              image: busybox:1.37
              command: [sh, -c, "sleep 25"]
              resources:
                limits: {nvidia.com/gpu: 8}
