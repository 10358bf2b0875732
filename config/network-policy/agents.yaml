# For a namespace that denies traffic by default: agents reach the operator, and each other.
# A pod that is no rank also needs to reach the API server, or it holds no lease.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: appwrapper-agents
spec:
  podSelector: &supervised
    matchLabels:
      workload.codeflare.dev/agent: "true"
  policyTypes: [Ingress, Egress]
  ingress:
  - from:
    - podSelector: *supervised
    ports:
    - protocol: UDP
  egress:
  - to:
    - podSelector: *supervised
    ports:
    - protocol: UDP
  - to:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: appwrapper-system
    ports:
    - protocol: TCP
      port: 9444
