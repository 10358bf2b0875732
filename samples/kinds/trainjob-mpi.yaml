# Needs Kubeflow Trainer and the runtimes that it ships. This is a plain resource, to be wrapped:
#   kubectl appwrapper wrap -f samples/kinds/trainjob-mpi.yaml | kubectl apply -f -
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: sample-trainjob-mpi
  labels:
    kueue.x-k8s.io/queue-name: default-queue
spec:
  runtimeRef:
    name: deepspeed-distributed
  trainer:
    numNodes: 3
    command: [mpirun, hostname]
    resourcesPerNode:
      limits: {nvidia.com/gpu: 8}
