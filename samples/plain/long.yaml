# A Job that holds 8 GPUs for an hour, to have something to move or preempt.
apiVersion: batch/v1
kind: Job
metadata:
  name: long
spec:
  completionMode: Indexed
  parallelism: 2
  completions: 2
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: busybox:1.37
        command: [sh, -c, "trap 'exit 143' TERM; echo started; sleep 3600 & wait"]
        resources:
          limits:
            nvidia.com/gpu: 4
