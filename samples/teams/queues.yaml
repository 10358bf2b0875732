# Two teams share 12 GPUs: red owns 4 and blue owns 8.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: any-node
---
apiVersion: v1
kind: Namespace
metadata:
  name: red
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: red
spec:
  cohortName: teams  # queues in a cohort lend each other what they do not use
  namespaceSelector:
    matchLabels: {kubernetes.io/metadata.name: red}
  preemption:
    reclaimWithinCohort: Any  # and take it back when they need it
  resourceGroups:
  - coveredResources: [cpu, memory, nvidia.com/gpu]
    flavors:
    - name: any-node
      resources:
      - {name: cpu, nominalQuota: 64}
      - {name: memory, nominalQuota: 512Gi}
      - {name: nvidia.com/gpu, nominalQuota: 4}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: default  # a job that names no queue gets the one of this name
  namespace: red
spec:
  clusterQueue: red
---
apiVersion: v1
kind: Namespace
metadata:
  name: blue
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: blue
spec:
  cohortName: teams
  namespaceSelector:
    matchLabels: {kubernetes.io/metadata.name: blue}
  preemption:
    reclaimWithinCohort: Any
  resourceGroups:
  - coveredResources: [cpu, memory, nvidia.com/gpu]
    flavors:
    - name: any-node
      resources:
      - {name: cpu, nominalQuota: 128}
      - {name: memory, nominalQuota: 1024Gi}
      - {name: nvidia.com/gpu, nominalQuota: 8}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: default
  namespace: blue
spec:
  clusterQueue: blue
