# v0.27 writes the same keys.
appwrapper:
  autopilot:
    injectAntiAffinities: true
    monitorNodes: true
    resourceTaints:
      nvidia.com/gpu:
      - effect: NoSchedule
        key: autopilot.ibm.com/gpuhealth
        value: ERR
      - effect: NoSchedule
        key: autopilot.ibm.com/gpuhealth
        value: TESTING
      - effect: NoExecute
        key: autopilot.ibm.com/gpuhealth
        value: EVICT
  enableKueueIntegrations: true
  faultTolerance:
    admissionGracePeriod: 60000000000
    deletionGracePeriod: 600000000000
    failureGracePeriod: 60000000000
    gracePeriodCeiling: 86400000000000
    resetPause: 90000000000
    retryLimit: 3
    successTTLCeiling: 604800000000000
    warmupGracePeriod: 300000000000
  kueueJobReconciller:
    manageJobsWithoutQueueName: true
    waitForPodsReady:
      enable: true
  userRBACAdmissionCheck: true
certManagement:
  certificateDir: /tmp/k8s-webhook-server/serving-certs
  certificateName: appwrapper-ca
  certificateOrg: appwrapper
  mutatingWebhookConfigName: appwrapper-mutating-webhook-configuration
  namespace: batch-system
  validatingWebhookConfigName: appwrapper-validating-webhook-configuration
  webhookSecretName: appwrapper-webhook-server-cert
  webhookServiceName: appwrapper-webhook-service
controllerManager:
  health:
    bindAddress: :8081
  metrics:
    bindAddress: :8080
webhooksEnabled: true
