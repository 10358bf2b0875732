# Crashes in every attempt. It is retried once, and then fails with both attempts on record.
apiVersion: workload.codeflare.dev/v1beta2
kind: AppWrapper
metadata:
  name: crashes
  labels:
    kueue.x-k8s.io/queue-name: default-queue
  annotations:
    workload.codeflare.dev.appwrapper/retryLimit: "1"
    workload.codeflare.dev.appwrapper/failureGracePeriodDuration: 0s
    workload.codeflare.dev.appwrapper/retryPausePeriodDuration: 5s
spec:
  components:
  - template:
      apiVersion: batch/v1
      kind: Job
      metadata:
        name: crashes
      spec:
        backoffLimit: 0
        template:
          spec:
            restartPolicy: Never
            containers:
            - name: train
              image: busybox:1.37
              command: [sh, -c, "echo epoch 1; sleep 2; echo loss is NaN > /dev/termination-log; exit 9"]
              resources:
                limits:
                  cpu: 1
