apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: appwrapper-gang-capacity-role
  labels:
    app.kubernetes.io/name: appwrapper
    workload.codeflare.dev/aggregate-to-appwrapper: "true"
rules:
- apiGroups: [kueue.x-k8s.io]
  resources: [admissionchecks/status]
  verbs: [patch]

# A placeholder goes where its pod's volumes can be reached.
- apiGroups: [""]
  resources: [persistentvolumeclaims, persistentvolumes]
  verbs: [get]

# Karpenter's reasons for a wait.
- apiGroups: [""]
  resources: [events]
  verbs: [list]
- apiGroups: [karpenter.sh]
  resources: [nodepools]
  verbs: [get]
