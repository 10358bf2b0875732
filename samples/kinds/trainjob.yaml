# Needs Kubeflow Trainer, and a ReadWriteMany claim named workspace. These are plain resources, to be wrapped:
#   kubectl appwrapper wrap -f samples/kinds/trainjob.yaml | kubectl apply -f -
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainingRuntime
metadata:
  name: torch-with-data
spec:
  mlPolicy:
    torch: {}
  template:
    spec:
      replicatedJobs:
      - name: dataset-initializer
        template:
          metadata:
            labels:
              trainer.kubeflow.org/trainjob-ancestor-step: dataset-initializer
          spec:
            template:
              spec:
                containers:
                - name: dataset-initializer
                  image: ghcr.io/kubeflow/trainer/dataset-initializer:v2.4.0
                  resources:
                    limits: {cpu: 1}
                  volumeMounts:
                  - {name: initializer, mountPath: /workspace}
                volumes:
                - name: initializer
                  persistentVolumeClaim: {claimName: workspace}
      - name: node
        dependsOn:
        - {name: dataset-initializer, status: Complete}
        template:
          metadata:
            labels:
              trainer.kubeflow.org/trainjob-ancestor-step: trainer
          spec:
            template:
              spec:
                containers:
                - name: node
                  image: pytorch/pytorch:2.13.0-cuda13.0-cudnn9-runtime
                  volumeMounts:
                  - {name: initializer, mountPath: /workspace}
                volumes:
                - name: initializer
                  persistentVolumeClaim: {claimName: workspace}
---
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: sample-trainjob
  labels:
    kueue.x-k8s.io/queue-name: default-queue
spec:
  runtimeRef:
    kind: TrainingRuntime
    name: torch-with-data
  initializer:
    dataset:
      storageUri: hf://tatsu-lab/alpaca
  trainer:
    numNodes: 2
    command: [torchrun, --no-python, ls, /workspace/dataset]
    resourcesPerNode:
      limits: {nvidia.com/gpu: 8}
