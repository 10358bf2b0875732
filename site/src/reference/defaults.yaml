appwrapper:
  autopilot:
    injectAntiAffinities: true
    monitorNodes: true
    resourceTaints:
      nvidia.com/gpu:
      - key: autopilot.ibm.com/gpuhealth
        value: WARN
        effect: PreferNoSchedule
      - key: autopilot.ibm.com/gpuhealth
        value: ERR
        effect: NoSchedule
      - key: autopilot.ibm.com/gpuhealth
        value: TESTING
        effect: NoSchedule
      - key: autopilot.ibm.com/gpuhealth
        value: EVICT
        effect: NoExecute
    preferNoScheduleWeight: 50
    injectAt: admission
  nodeHealth:
    presets: []
    rules: []
    holdPeriod: 0s
    circuitBreaker:
      minNodes: 10
      maxFraction: 0.5
      settlePeriod: 0.2s
  deviceClasses:
    gpu.nvidia.com: nvidia.com/gpu
  autoscaler:
    protectPods: true
    gangCapacity:
      enabled: false
      timeout: 20m
      retryLimit: 3
      backoff: 1m
      backoffCeiling: 30m
      gangsPerFlavor: 1
      fenceBootingNodes: false
      placeholderImage: busybox:1.37
      priorityClassName: appwrapper-placeholder
  faultTolerance:
    admissionGracePeriod: 1m
    warmupGracePeriod: 5m
    failureGracePeriod: 1m
    resetPause: 90s
    retryLimit: 3
    deletionGracePeriod: 10m
    completionGracePeriod: 10m
    gracePeriodCeiling: 24h
    successTTLCeiling: 168h
    ttlAfterFinished: 0s
    disruptionLimit: 20
    nodeFlagGracePeriod: 15s
    deadNodeDeletionGracePeriod: 1m
    silentNodeGracePeriod: 30s
    stableRun: 1m
    retryWindow: 24h
    progressTimeout: 0s
    retryPauseGrowthFactor: 1.0
    captureLogTail: false
    keepLogs: true
    avoidFailedNodes: true
    onPodFailure: auto
    honorDoNotRetry: true
    agent: true
    deletionOnFailureGracePeriod: 0s
    timeLimit: 0s
    timeLimitSignal: ""
    onTimeLimit: fail
    notify: ""
  policies: []
  receivers: []
  agentImage: ""
  userRBACAdmissionCheck: true
  schedulerName: ""
  defaultQueueName: ""
  slackQueueName: ""
  kueue:
    mode: auto
    manageJobsWithoutQueueName: false
    labelKeysToCopy: []
    countClaims: true
    podsReadyTimeout: 30m
  kinds: []
certManagement:
  certificateDir: /tmp/k8s-webhook-server/serving-certs
  certificateName: appwrapper-ca
  certificateOrg: appwrapper
  mutatingWebhookConfigName: appwrapper-mutating-webhook-configuration
  validatingWebhookConfigName: appwrapper-validating-webhook-configuration
  webhookServiceName: appwrapper-webhook-service
  webhookSecretName: appwrapper-webhook-server-cert
controllerManager:
  metrics:
    bindAddress: ":8443"
  health:
    bindAddress: ":8081"
  leaderElection: false
  rivalNamespaces: []
  enableHTTP2: false
webhooksEnabled: true
