# A Job that saves each step to a volume, and skips those that an earlier attempt has done.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: train-checkpoints
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 1Gi
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  backoffLimit: 0  # leave the retries to the AppWrapper
  template:
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 30  # the time to save, after SIGTERM
      containers:
      - name: main
        image: busybox:1.37
        command:
        - sh
        - -c
        - |
          trap 'exit 143' TERM
          for i in $(seq 15); do
            test -e /checkpoints/$i && continue
            sleep 1
            touch /checkpoints/$i
            echo saved step $i
          done
        resources:
          limits:
            nvidia.com/gpu: 4
        volumeMounts:
        - {name: checkpoints, mountPath: /checkpoints}
      volumes:
      - {name: checkpoints, persistentVolumeClaim: {claimName: train-checkpoints}}
