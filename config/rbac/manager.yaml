apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: manager-role
rules:
# AppWrappers. `create` serves a dry run, which tells whether Kueue is the job side.
- apiGroups: [workload.codeflare.dev]
  resources: [appwrappers]
  verbs: [get, list, watch, create, update, patch, delete]
- apiGroups: [workload.codeflare.dev]
  resources: [appwrappers/status]
  verbs: [get, update, patch]
- apiGroups: [workload.codeflare.dev]
  resources: [appwrappers/finalizers]
  verbs: [update]
- apiGroups: [workload.codeflare.dev]
  resources: [appwrapperlogs]
  verbs: [list, create, delete]
- apiGroups: [workload.codeflare.dev]
  resources: [appwrapperrecords]
  verbs: [list, create, patch, delete]
- apiGroups: ["", events.k8s.io]
  resources: [events]
  verbs: [create, patch]
# Only events say why a pod is not created, does not start or was stopped. One can put a deadline off, at most to
# `gracePeriodCeiling`.
- apiGroups: [""]
  resources: [events]
  verbs: [list]

# The kinds that an AppWrapper may wrap. extra-kinds.yaml says how to add more. `create` also serves dry runs for a
# submitter who may create the same. Pods are also held until their end is stored, and hold room for a gang.
- apiGroups: [""]
  resources: [pods, services, persistentvolumeclaims]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get, list, watch, create, delete]
- apiGroups: [resource.k8s.io]
  resources: [resourceclaimtemplates]
  verbs: [get, list, watch, create, delete]
- apiGroups: [apps]
  resources: [deployments, statefulsets]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [batch]
  resources: [jobs]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [scheduling.sigs.k8s.io, scheduling.x-k8s.io]
  resources: [podgroups]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [kubeflow.org]
  resources: [pytorchjobs]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [ray.io]
  resources: [rayclusters, rayjobs]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [jobset.x-k8s.io]
  resources: [jobsets]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [trainer.kubeflow.org]
  resources: [trainjobs, trainingruntimes]
  verbs: [get, list, watch, create, patch, delete]

# A kind may be installed later.
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [get, list, watch]

# Which pods a TrainJob makes, which devices a claim asks for, and how many a node has.
- apiGroups: [trainer.kubeflow.org]
  resources: [clustertrainingruntimes]
  verbs: [get]
- apiGroups: [resource.k8s.io]
  resources: [resourceclaims]
  verbs: [get]
- apiGroups: [resource.k8s.io]
  resources: [resourceslices]
  verbs: [list, watch]

# Tells a new attempt's Job which indexes have finished.
- apiGroups: [batch]
  resources: [jobs/status]
  verbs: [patch]

# Marks a pod that is evicted for replacement, was stopped, or that only an injected sidecar keeps from succeeding.
- apiGroups: [""]
  resources: [pods/status]
  verbs: [patch]

# Logs are kept, and show hangs; node health is mirrored into a label, and nodes are fenced for a gang.
- apiGroups: [""]
  resources: [pods/log]
  verbs: [get]
- apiGroups: [""]
  resources: [nodes]
  verbs: [get, list, watch, patch]

# Why Karpenter is taking a node away, and by when.
- apiGroups: [karpenter.sh]
  resources: [nodeclaims]
  verbs: [get, list, watch]

# Kueue's job side, the check for gang capacity, and the slack queue.
- apiGroups: [kueue.x-k8s.io]
  resources: [workloads]
  verbs: [get, list, watch, create, update, patch, delete]
- apiGroups: [kueue.x-k8s.io]
  resources: [workloads/status]
  verbs: [get, update, patch]
- apiGroups: [kueue.x-k8s.io]
  resources: [workloads/finalizers]
  verbs: [update]
- apiGroups: [kueue.x-k8s.io]
  resources: [clusterqueues]
  verbs: [get, list, watch, patch]
- apiGroups: [kueue.x-k8s.io]
  resources: [localqueues, admissionchecks, resourceflavors, workloadpriorityclasses]
  verbs: [get, list, watch]
# Which namespaces Kueue manages, and which are being deleted.
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get, list, watch]
# Workloads and placeholders need the overhead and the priority of these classes.
- apiGroups: [node.k8s.io]
  resources: [runtimeclasses]
  verbs: [get, list, watch]
- apiGroups: [scheduling.k8s.io]
  resources: [priorityclasses]
  verbs: [get, list, watch]

# Admission: may this user create what the AppWrapper wraps?
- apiGroups: [authorization.k8s.io]
  resources: [subjectaccessreviews]
  verbs: [create]

# Admission: could the job ever fit its namespace?
- apiGroups: [""]
  resources: [resourcequotas]
  verbs: [list]

# Our two webhook configurations: their caBundle, and their removal at uninstall.
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations]
  resourceNames: [appwrapper-mutating-webhook-configuration]
  verbs: [get, list, watch, patch, delete]
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingwebhookconfigurations]
  resourceNames: [appwrapper-validating-webhook-configuration]
  verbs: [get, list, watch, patch, delete]

# Is another install leading, from another namespace? Its webhook configuration says which.
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingwebhookconfigurations]
  verbs: [list]
# The Leases of the nodes show a silent one, and those of other installs a rival.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: manager-rolebinding
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: manager-role
subjects:
- kind: ServiceAccount
  name: controller-manager
  namespace: system
