# Only for a namespace that denies egress by default. Anywhere else, this would cut the pods off from all else.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: appwrapper-agents-egress
spec:
  podSelector: &supervised
    matchLabels:
      workload.codeflare.dev/agent: "true"
  policyTypes: [Egress]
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
