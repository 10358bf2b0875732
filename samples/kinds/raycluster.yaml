# Needs the KubeRay operator. It runs until it is deleted. Its quota is for the head and two replicas of two hosts each.
apiVersion: workload.codeflare.dev/v1beta2
kind: AppWrapper
metadata:
  name: sample-raycluster
  labels:
    kueue.x-k8s.io/queue-name: default-queue
spec:
  components:
  - template:
      apiVersion: ray.io/v1
      kind: RayCluster
      metadata:
        name: sample-raycluster
      spec:
        headGroupSpec:
          template:
            spec:
              containers:
              - name: head
                image: rayproject/ray:2.46.0
                resources:
                  limits: {cpu: 1, memory: 4Gi}
        workerGroupSpecs:
        - groupName: workers
          replicas: 2
          minReplicas: 2
          maxReplicas: 2
          numOfHosts: 2
          template:
            spec:
              containers:
              - name: worker
                image: rayproject/ray:2.46.0
                resources:
                  limits: {cpu: 1, memory: 2Gi}
