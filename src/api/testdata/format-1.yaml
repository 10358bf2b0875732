# AppWrappers as commit 0398442 stored them in an API server, less their managedFields. Never update these.
---
apiVersion: "workload.codeflare.dev/v1beta2"
kind: "AppWrapper"
metadata: {"annotations": {"workload.codeflare.dev.appwrapper/failureGracePeriodDuration": "0s", "workload.codeflare.dev.appwrapper/nodeFlagGracePeriodDuration": "0s", "workload.codeflare.dev.appwrapper/retryLimit": "0", "workload.codeflare.dev.appwrapper/submitted": "60a8c13c6cf63c17:960bf9afd005358f"}, "creationTimestamp": "2026-12-26T08:51:06Z", "finalizers": ["workload.codeflare.dev/finalizer"], "generation": 1, "labels": {"workload.codeflare.dev/user": "admin", "workload.codeflare.dev/userid": "admin"}, "name": "failed", "namespace": "team", "resourceVersion": "383", "uid": "f2f422a2-8ec8-40ee-9754-c5cd25751e1e"}
spec: {"components": [{"template": {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "failed"}, "spec": {"backoffLimit": 0, "template": {"spec": {"affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"preference": {"matchExpressions": [{"key": "autopilot.ibm.com/gpuhealth", "operator": "NotIn", "values": ["WARN"]}]}, "weight": 50}], "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [{"matchExpressions": [{"key": "autopilot.ibm.com/gpuhealth", "operator": "NotIn", "values": ["ERR", "TESTING", "EVICT"]}]}]}}}, "containers": [{"command": ["sh", "-c", "sleep infinity"], "image": "busybox:1.37", "name": "main", "resources": {"limits": {"nvidia.com/gpu": 1}, "requests": {"nvidia.com/gpu": 1}}}], "restartPolicy": "Never"}}}}}]}
status:
  attempt: {"number": 1, "wasReady": true}
  componentStatus:
  - {"apiVersion": "batch/v1", "conditions": [{"lastTransitionTime": "2026-12-26T08:51:08Z", "message": "", "reason": "ComponentDeleted", "status": "False", "type": "ResourcesDeployed"}], "kind": "Job", "name": "failed", "podSets": [{"annotations": {"workload.codeflare.dev.appwrapper/tas-pod-index-label": "batch.kubernetes.io/job-completion-index"}, "path": "template.spec.template", "replicas": 1}]}
  conditions:
  - {"lastTransitionTime": "2026-12-26T08:51:08Z", "message": "Resources deleted for failed AppWrapper", "reason": "Failed", "status": "False", "type": "QuotaReserved"}
  - {"lastTransitionTime": "2026-12-26T08:51:08Z", "message": "Resources deleted for failed AppWrapper", "reason": "Failed", "status": "False", "type": "ResourcesDeployed"}
  - {"lastTransitionTime": "2026-12-26T08:51:07Z", "message": "The disruption limit of 0 is used up", "reason": "Failed", "status": "False", "type": "PodsReady"}
  - {"lastTransitionTime": "2026-12-26T08:51:08Z", "message": "pod failed-rpq9k on node node-4: EvictionByEvictionAPI: Eviction API: evicting", "reason": "FailedComponent", "status": "True", "type": "Unhealthy"}
  - {"lastTransitionTime": "2026-12-26T08:51:08Z", "message": "", "reason": "DeletionComplete", "status": "False", "type": "DeletingResources"}
  failures:
  - {"attempt": 1, "cause": "Disruption", "disruption": "Evicted", "message": "EvictionByEvictionAPI: Eviction API: evicting", "node": "node-4", "pod": "failed-rpq9k", "reason": "FailedComponent", "time": "2026-12-26T08:51:07Z"}
  lastFailureReason: "FailedComponent"
  phase: "Failed"
  resettingCount: 0
---
apiVersion: "workload.codeflare.dev/v1beta2"
kind: "AppWrapper"
metadata: {"annotations": {"workload.codeflare.dev.appwrapper/failureGracePeriodDuration": "1h", "workload.codeflare.dev.appwrapper/nodeFlagGracePeriodDuration": "0s", "workload.codeflare.dev.appwrapper/submitted": "af7487cdf8a4c9aa:e461c59d62147198"}, "creationTimestamp": "2026-12-26T08:50:52Z", "finalizers": ["workload.codeflare.dev/finalizer"], "generation": 1, "labels": {"workload.codeflare.dev/user": "admin", "workload.codeflare.dev/userid": "admin"}, "name": "in-grace", "namespace": "team", "resourceVersion": "290", "uid": "31850753-2cd8-41ff-9246-c5a9af65052f"}
spec: {"components": [{"template": {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "in-grace"}, "spec": {"backoffLimit": 6, "template": {"spec": {"affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"preference": {"matchExpressions": [{"key": "autopilot.ibm.com/gpuhealth", "operator": "NotIn", "values": ["WARN"]}]}, "weight": 50}], "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [{"matchExpressions": [{"key": "autopilot.ibm.com/gpuhealth", "operator": "NotIn", "values": ["ERR", "TESTING", "EVICT"]}]}]}}}, "containers": [{"command": ["sh", "-c", "sleep infinity"], "image": "busybox:1.37", "name": "main", "resources": {"limits": {"nvidia.com/gpu": 1}, "requests": {"nvidia.com/gpu": 1}}}], "restartPolicy": "Never"}}}}}]}
status:
  attempt: {"firstFailure": {"attempt": 0, "cause": "Workload", "container": "main", "exitCode": 9, "message": "out of memory", "node": "node-2", "pod": "in-grace-h8h2d", "reason": "", "time": "2026-12-26T08:50:53Z"}, "number": 2, "wasReady": true}
  componentStatus:
  - {"apiVersion": "batch/v1", "conditions": [{"lastTransitionTime": "2026-12-26T08:50:53Z", "message": "", "reason": "ComponentCreatedSuccessfully", "status": "True", "type": "ResourcesDeployed"}], "kind": "Job", "name": "in-grace", "podSets": [{"annotations": {"workload.codeflare.dev.appwrapper/tas-pod-index-label": "batch.kubernetes.io/job-completion-index"}, "path": "template.spec.template", "replicas": 1}]}
  conditions:
  - {"lastTransitionTime": "2026-12-26T08:50:52Z", "message": "Reset complete; resuming", "reason": "Resuming", "status": "True", "type": "QuotaReserved"}
  - {"lastTransitionTime": "2026-12-26T08:50:53Z", "message": "Reset complete; resuming", "reason": "Resuming", "status": "True", "type": "ResourcesDeployed"}
  - {"lastTransitionTime": "2026-12-26T08:51:03Z", "message": "1 pods running; 0 pods succeeded", "reason": "SufficientPodsReady", "status": "True", "type": "PodsReady"}
  - {"lastTransitionTime": "2026-12-26T08:50:53Z", "message": "pod in-grace-h8h2d on node node-2, container main, exited 9: out of memory", "reason": "FoundFailedPods", "status": "True", "type": "Unhealthy"}
  - {"lastTransitionTime": "2026-12-26T08:50:53Z", "message": "", "reason": "DeletionComplete", "status": "False", "type": "DeletingResources"}
  disruptionCount: 1
  failures:
  - {"attempt": 1, "cause": "Disruption", "container": "main", "disruption": "NodeFault", "exitCode": 137, "message": "Evicted: The node was low on resource: memory.", "node": "node-6", "pod": "in-grace-54jvc", "reason": "FoundFailedPods", "time": "2026-12-26T08:50:53Z"}
  lastFailureReason: "FoundFailedPods"
  phase: "Running"
  resettingCount: 0
---
apiVersion: "workload.codeflare.dev/v1beta2"
kind: "AppWrapper"
metadata: {"annotations": {"workload.codeflare.dev.appwrapper/nodeFlagGracePeriodDuration": "0s", "workload.codeflare.dev.appwrapper/retryPausePeriodDuration": "1h", "workload.codeflare.dev.appwrapper/submitted": "36cba1815fc41b40:ca869d4d3b9d07ca"}, "creationTimestamp": "2026-12-26T08:51:03Z", "finalizers": ["workload.codeflare.dev/finalizer"], "generation": 1, "labels": {"workload.codeflare.dev/user": "admin", "workload.codeflare.dev/userid": "admin"}, "name": "resetting", "namespace": "team", "resourceVersion": "317", "uid": "70fb1808-a90f-45df-9a78-7c669ff7f99b"}
spec: {"components": [{"template": {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "resetting"}, "spec": {"backoffLimit": 0, "template": {"spec": {"affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"preference": {"matchExpressions": [{"key": "autopilot.ibm.com/gpuhealth", "operator": "NotIn", "values": ["WARN"]}]}, "weight": 50}], "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [{"matchExpressions": [{"key": "autopilot.ibm.com/gpuhealth", "operator": "NotIn", "values": ["ERR", "TESTING", "EVICT"]}]}]}}}, "containers": [{"command": ["sh", "-c", "sleep infinity"], "image": "busybox:1.37", "name": "main", "resources": {"limits": {"nvidia.com/gpu": 1}, "requests": {"nvidia.com/gpu": 1}}}], "restartPolicy": "Never"}}}}}]}
status:
  attempt: {"number": 1, "wasReady": true}
  componentStatus:
  - {"apiVersion": "batch/v1", "conditions": [{"lastTransitionTime": "2026-12-26T08:51:04Z", "message": "", "reason": "ComponentDeleted", "status": "False", "type": "ResourcesDeployed"}], "kind": "Job", "name": "resetting", "podSets": [{"annotations": {"workload.codeflare.dev.appwrapper/tas-pod-index-label": "batch.kubernetes.io/job-completion-index"}, "path": "template.spec.template", "replicas": 1}]}
  conditions:
  - {"lastTransitionTime": "2026-12-26T08:51:03Z", "message": "Suspend is false", "reason": "Resuming", "status": "True", "type": "QuotaReserved"}
  - {"lastTransitionTime": "2026-12-26T08:51:04Z", "message": "Resources deleted for resetting AppWrapper", "reason": "Resetting", "status": "False", "type": "ResourcesDeployed"}
  - {"lastTransitionTime": "2026-12-26T08:51:03Z", "message": "", "reason": "Resetting", "status": "False", "type": "PodsReady"}
  - {"lastTransitionTime": "2026-12-26T08:51:03Z", "message": "pod resetting-bwdrg on node node-4, container main, exited 1: Error", "reason": "FailedComponent", "status": "True", "type": "Unhealthy"}
  - {"lastTransitionTime": "2026-12-26T08:51:04Z", "message": "", "reason": "DeletionComplete", "status": "False", "type": "DeletingResources"}
  failures:
  - {"attempt": 1, "cause": "Workload", "container": "main", "exitCode": 1, "message": "Error", "node": "node-4", "pod": "resetting-bwdrg", "reason": "FailedComponent", "time": "2026-12-26T08:51:03Z"}
  lastFailureReason: "FailedComponent"
  phase: "Resetting"
  resettingCount: 1
---
apiVersion: "workload.codeflare.dev/v1beta2"
kind: "AppWrapper"
metadata: {"annotations": {"workload.codeflare.dev.appwrapper/nodeFlagGracePeriodDuration": "0s", "workload.codeflare.dev.appwrapper/submitted": "66c9abfaf2109b8b:21ba9b9a0093ed89"}, "creationTimestamp": "2026-12-26T08:51:05Z", "finalizers": ["workload.codeflare.dev/finalizer"], "generation": 1, "labels": {"workload.codeflare.dev/user": "admin", "workload.codeflare.dev/userid": "admin"}, "name": "succeeded", "namespace": "team", "resourceVersion": "356", "uid": "aa6c9908-7212-4842-aa9a-9a0e80c08218"}
spec: {"components": [{"template": {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "succeeded"}, "spec": {"backoffLimit": 0, "template": {"spec": {"affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"preference": {"matchExpressions": [{"key": "autopilot.ibm.com/gpuhealth", "operator": "NotIn", "values": ["WARN"]}]}, "weight": 50}], "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [{"matchExpressions": [{"key": "autopilot.ibm.com/gpuhealth", "operator": "NotIn", "values": ["ERR", "TESTING", "EVICT"]}]}]}}}, "containers": [{"command": ["sh", "-c", "sleep infinity"], "image": "busybox:1.37", "name": "main", "resources": {"limits": {"nvidia.com/gpu": 1}, "requests": {"nvidia.com/gpu": 1}}}], "restartPolicy": "Never"}}}}}]}
status:
  attempt: {"number": 1, "wasReady": true}
  componentStatus:
  - {"apiVersion": "batch/v1", "conditions": [{"lastTransitionTime": "2026-12-26T08:51:05Z", "message": "", "reason": "ComponentCreatedSuccessfully", "status": "True", "type": "ResourcesDeployed"}, {"lastTransitionTime": "2026-12-26T08:51:06Z", "message": "", "reason": "Succeeded", "status": "True", "type": "Succeeded"}], "kind": "Job", "name": "succeeded", "podSets": [{"annotations": {"workload.codeflare.dev.appwrapper/tas-pod-index-label": "batch.kubernetes.io/job-completion-index"}, "path": "template.spec.template", "replicas": 1}]}
  conditions:
  - {"lastTransitionTime": "2026-12-26T08:51:06Z", "message": "The workload has succeeded and no pod is live", "reason": "Succeeded", "status": "False", "type": "QuotaReserved"}
  - {"lastTransitionTime": "2026-12-26T08:51:05Z", "message": "Resources are kept for the success TTL", "reason": "Succeeded", "status": "True", "type": "ResourcesDeployed"}
  - {"lastTransitionTime": "2026-12-26T08:51:05Z", "message": "1 pods running; 0 pods succeeded", "reason": "SufficientPodsReady", "status": "True", "type": "PodsReady"}
  - {"lastTransitionTime": "2026-12-26T08:51:05Z", "message": "Suspend is false", "reason": "Resuming", "status": "False", "type": "Unhealthy"}
  phase: "Succeeded"
  resettingCount: 0
---
apiVersion: "workload.codeflare.dev/v1beta2"
kind: "AppWrapper"
metadata: {"annotations": {"workload.codeflare.dev.appwrapper/nodeFlagGracePeriodDuration": "0s", "workload.codeflare.dev.appwrapper/submitted": "472f8a9dea366608:fa87f291704b1bb7"}, "creationTimestamp": "2026-12-26T08:51:04Z", "finalizers": ["workload.codeflare.dev/finalizer"], "generation": 2, "labels": {"workload.codeflare.dev/user": "admin", "workload.codeflare.dev/userid": "admin"}, "name": "suspended", "namespace": "team", "resourceVersion": "338", "uid": "ff9bd483-4d03-4495-b2be-c40cf2015c5a"}
spec: {"components": [{"template": {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "suspended"}, "spec": {"backoffLimit": 0, "template": {"spec": {"affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"preference": {"matchExpressions": [{"key": "autopilot.ibm.com/gpuhealth", "operator": "NotIn", "values": ["WARN"]}]}, "weight": 50}], "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [{"matchExpressions": [{"key": "autopilot.ibm.com/gpuhealth", "operator": "NotIn", "values": ["ERR", "TESTING", "EVICT"]}]}]}}}, "containers": [{"command": ["sh", "-c", "sleep infinity"], "image": "busybox:1.37", "name": "main", "resources": {"limits": {"nvidia.com/gpu": 1}, "requests": {"nvidia.com/gpu": 1}}}], "restartPolicy": "Never"}}}}}], "suspend": true}
status:
  attempt: {"number": 1, "wasReady": true}
  componentStatus:
  - {"apiVersion": "batch/v1", "conditions": [{"lastTransitionTime": "2026-12-26T08:51:05Z", "message": "", "reason": "ComponentDeleted", "status": "False", "type": "ResourcesDeployed"}], "kind": "Job", "name": "suspended", "podSets": [{"annotations": {"workload.codeflare.dev.appwrapper/tas-pod-index-label": "batch.kubernetes.io/job-completion-index"}, "path": "template.spec.template", "replicas": 1}]}
  conditions:
  - {"lastTransitionTime": "2026-12-26T08:51:05Z", "message": "Suspend is true", "reason": "Suspended", "status": "False", "type": "QuotaReserved"}
  - {"lastTransitionTime": "2026-12-26T08:51:05Z", "message": "Suspend is true", "reason": "Suspended", "status": "False", "type": "ResourcesDeployed"}
  - {"lastTransitionTime": "2026-12-26T08:51:05Z", "message": "", "reason": "Suspended", "status": "False", "type": "PodsReady"}
  - {"lastTransitionTime": "2026-12-26T08:51:04Z", "message": "", "reason": "Suspended", "status": "False", "type": "Unhealthy"}
  - {"lastTransitionTime": "2026-12-26T08:51:05Z", "message": "", "reason": "DeletionComplete", "status": "False", "type": "DeletingResources"}
  failures:
  - {"attempt": 1, "cause": "Preemption", "message": "Externally suspended while in the Running phase", "reason": "Suspending", "time": "2026-12-26T08:51:05Z"}
  lastFailureReason: "Suspending"
  phase: "Suspended"
  resettingCount: 0
