apiVersion: workload.codeflare.dev/v1beta2
kind: AppWrapper
metadata:
  name: pytorch
  labels:
    kueue.x-k8s.io/queue-name: default-queue
  annotations:
    workload.codeflare.dev.appwrapper/restartInPlace: "true"
    workload.codeflare.dev.appwrapper/spares: "1"
    # A restart in place waits for a stable run, and this job is over in a minute.
    workload.codeflare.dev.appwrapper/stableRunDuration: 3s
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
        template:
          spec:
            subdomain: pytorch
            restartPolicy: Never
            terminationGracePeriodSeconds: 10
            containers:
            - name: train
              image: pytorch/pytorch:2.8.0-cuda12.8-cudnn9-runtime
              command:
              - torchrun
              - --nnodes=2
              - --nproc-per-node=2
              - --node-rank=$(JOB_COMPLETION_INDEX)
              - --master-addr=pytorch-0.pytorch
              - /script/train.py
              resources:
                requests: {cpu: 500m}
              volumeMounts:
              - {name: script, mountPath: /script}
              - {name: checkpoints, mountPath: /checkpoints}
            volumes:
            - {name: script, configMap: {name: pytorch-script}}
            - {name: checkpoints, persistentVolumeClaim: {claimName: checkpoints}}
  # It gives the pods their names in DNS.
  - template:
      apiVersion: v1
      kind: Service
      metadata:
        name: pytorch
      spec:
        clusterIP: None
        publishNotReadyAddresses: true
        selector:
          batch.kubernetes.io/job-name: pytorch
