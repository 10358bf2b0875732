# Only for a namespace that denies ingress by default. Anywhere else, this would cut the pods off from all else.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: appwrapper-agents-ingress
spec:
  podSelector: &supervised
    matchLabels:
      workload.codeflare.dev/agent: "true"
  policyTypes: [Ingress]
  ingress:
  - from:
    - podSelector: *supervised
    ports:
    - protocol: UDP
