# A job that no retry can mend, and that says so with its exit code.
apiVersion: workload.codeflare.dev/v1beta2
kind: AppWrapper
metadata:
  name: broken
  labels:
    kueue.x-k8s.io/queue-name: default-queue
  annotations:
    workload.codeflare.dev.appwrapper/terminalExitCodes: "42"
spec:
  components:
  - template:
      apiVersion: batch/v1
      kind: Job
      metadata:
        name: broken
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
              command: [sh, -c, "sleep 2; echo no such dataset > /dev/termination-log; exit 42"]
              resources:
                limits:
                  nvidia.com/gpu: 4
