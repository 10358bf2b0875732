# The sandbox's simulated cloud. On a real one, name your provider's NodeClass below instead.
apiVersion: karpenter.kwok.sh/v1alpha1
kind: KWOKNodeClass
metadata:
  name: gpu
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: gpu
spec:
  template:
    metadata:
      labels:
        autopilot.ibm.com/gpuhealth: PASS
    spec:
      nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: gpu}
      requirements: []
  limits:
    nvidia.com/gpu: 40  # the quota, and one node to replace a lost one
  disruption:
    consolidateAfter: 0s
    budgets:
    - nodes: 100%
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: AdmissionCheck
metadata:
  name: gang-capacity
spec:
  controllerName: workload.codeflare.dev/gang-capacity
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: karpenter-gpu
spec:
  nodeLabels:
    karpenter.sh/nodepool: gpu
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: autoscaled
spec:
  namespaceSelector: {}
  admissionChecksStrategy:
    admissionChecks:
    - name: gang-capacity
  resourceGroups:
  - coveredResources: [nvidia.com/gpu]
    flavors:
    - name: karpenter-gpu
      resources:
      - name: nvidia.com/gpu
        nominalQuota: 32
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: autoscaled
spec:
  clusterQueue: autoscaled
