# Needs the KubeRay operator. Ray's cluster is removed as soon as the job has succeeded.
apiVersion: workload.codeflare.dev/v1beta2
kind: AppWrapper
metadata:
  name: sample-rayjob
  labels:
    kueue.x-k8s.io/queue-name: default-queue
spec:
  components:
  - template:
      apiVersion: ray.io/v1
      kind: RayJob
      metadata:
        name: sample-rayjob
      spec:
        entrypoint: python -c "import ray; ray.init(); print(ray.cluster_resources())"
        shutdownAfterJobFinishes: true
        rayClusterSpec:
          headGroupSpec:
            rayStartParams: {}
            template:
              spec:
                containers:
                - name: head
                  image: rayproject/ray:2.46.0
                  resources:
                    limits: {cpu: 1, memory: 4Gi}
          workerGroupSpecs:
          - groupName: workers
            replicas: 1
            minReplicas: 1
            maxReplicas: 1
            rayStartParams: {}
            template:
              spec:
                containers:
                - name: worker
                  image: rayproject/ray:2.46.0
                  resources:
                    limits: {cpu: 1, memory: 2Gi}
