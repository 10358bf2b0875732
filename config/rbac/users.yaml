apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: editor-role
  labels:
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
- apiGroups: [workload.codeflare.dev]
  resources: [appwrappers]
  verbs: [get, list, watch, create, update, patch, delete]
- apiGroups: [workload.codeflare.dev]
  resources: [appwrappers/status]
  verbs: [get]
---
# Kubernetes passes what `view` may do on to `edit` and `admin`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: viewer-role
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
- apiGroups: [workload.codeflare.dev]
  resources: [appwrappers, appwrapperrecords]
  verbs: [get, list, watch]
- apiGroups: [workload.codeflare.dev]
  resources: [appwrappers/status]
  verbs: [get]
# Only Kueue knows why a job waits, its place in the queue, and who preempted it.
- apiGroups: [kueue.x-k8s.io]
  resources: [workloads]
  verbs: [get, list, watch]
- apiGroups: [visibility.kueue.x-k8s.io]
  resources: [localqueues/pendingworkloads]
  verbs: [get]
---
# Kept logs are for those who may read pods' logs, and not for all who are bound to the role above.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: log-reader-role
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
- apiGroups: [workload.codeflare.dev]
  resources: [appwrapperlogs]
  verbs: [get, list, watch]
---
# May submit and delete AppWrappers, but not change them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: user-role
rules:
- apiGroups: [workload.codeflare.dev]
  resources: [appwrappers]
  verbs: [get, list, watch, create, delete]
- apiGroups: [workload.codeflare.dev]
  resources: [appwrappers/status]
  verbs: [get]
---
# The plugin predicts budgets and deadlines from the configuration in force, which holds no secret.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: state-reader-role
  namespace: system
rules:
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [appwrapper-operator-state]
  verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: state-reader-rolebinding
  namespace: system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: state-reader-role
subjects:
- apiGroup: rbac.authorization.k8s.io
  kind: Group
  name: system:authenticated
