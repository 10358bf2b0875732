apiVersion: workload.codeflare.dev/v1beta2
kind: AppWrapper
metadata:
  name: pytorch
  labels:
    kueue.x-k8s.io/queue-name: default-queue
spec:
  components:
  - template:
      apiVersion: batch/v1
      kind: Job
      metadata:
        name: pytorch
      spec:
        completionMode: Indexed
        parallelism: 2
        completions: 2
        backoffLimit: 0  # one rank cannot rejoin, so the AppWrapper restarts both
        template:
          spec:
            restartPolicy: Never
            terminationGracePeriodSeconds: 10
            containers:
            - name: train
              image: pytorch/pytorch:2.8.0-cuda12.8-cudnn9-runtime
              command: [python, -u, /script/train.py]
              env:
              - {name: GLOO_SOCKET_IFNAME, value: eth0}
              - name: JOB_UID
                valueFrom:
                  fieldRef:
                    fieldPath: metadata.labels['batch.kubernetes.io/controller-uid']
              resources:
                requests: {cpu: 500m}
              volumeMounts:
              - {name: script, mountPath: /script}
              - {name: checkpoints, mountPath: /checkpoints}
            volumes:
            - {name: script, configMap: {name: pytorch-script}}
            - {name: checkpoints, persistentVolumeClaim: {claimName: checkpoints}}
