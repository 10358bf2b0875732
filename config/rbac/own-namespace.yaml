apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: leader-election-role
  namespace: system
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [f134c674.codeflare.dev]
  verbs: [get, update]
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [appwrapper-webhook-server-cert]
  verbs: [get, list, watch, update]
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [appwrapper-receivers]
  verbs: [get]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [appwrapper-operator-state]
  verbs: [patch]
# `--config` may name any ConfigMap of this namespace.
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get, list, watch]
# RBAC cannot limit a create to a name.
- apiGroups: [""]
  resources: [configmaps, secrets]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: leader-election-rolebinding
  namespace: system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: leader-election-role
subjects:
- kind: ServiceAccount
  name: controller-manager
  namespace: system
