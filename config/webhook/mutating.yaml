apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: mutating-webhook-configuration
webhooks:
- name: mappwrapper.kb.io
  admissionReviewVersions: [v1]
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /mutate-workload-codeflare-dev-v1beta2-appwrapper
  rules:
  - apiGroups: [workload.codeflare.dev]
    apiVersions: [v1beta2]
    operations: [CREATE, UPDATE]
    resources: [appwrappers]
  failurePolicy: Fail
  sideEffects: None
  # Kueue's webhook may set managedBy after ours has run.
  reinvocationPolicy: IfNeeded
# Only pods that the operator has labelled come here, and one that gets no answer starts without an agent.
- name: agent.workload.codeflare.dev
  admissionReviewVersions: [v1]
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /inject-agent
  rules:
  - apiGroups: [""]
    apiVersions: [v1]
    operations: [CREATE]
    resources: [pods]
  objectSelector:
    matchLabels:
      workload.codeflare.dev/agent: "true"
  failurePolicy: Ignore
  timeoutSeconds: 3
  sideEffects: None
