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
    holdPeriod: 0
    circuitBreaker:
      minNodes: 10
      maxFraction: 0.5
      settlePeriod: 200000000
  autoscaler:
    protectPods: true
    gangCapacity:
      enabled: false
      timeout: 1200000000000
      retryLimit: 3
      backoff: 60000000000
      backoffCeiling: 1800000000000
      gangsPerFlavor: 1
      fenceBootingNodes: false
      placeholderImage: busybox:1.37
      priorityClassName: appwrapper-placeholder
  faultTolerance:
    admissionGracePeriod: 60000000000
    warmupGracePeriod: 300000000000
    failureGracePeriod: 60000000000
    resetPause: 90000000000
    retryLimit: 3
    deletionGracePeriod: 600000000000
    completionGracePeriod: 600000000000
    gracePeriodCeiling: 86400000000000
    successTTLCeiling: 604800000000000
    disruptionLimit: 20
    nodeFlagGracePeriod: 15000000000
    deadNodeDeletionGracePeriod: 60000000000
    progressTimeout: 0
    retryPauseGrowthFactor: 1.0
    captureLogTail: false
    avoidFailedNodes: true
    onPodFailure: auto
    honorDoNotRetry: true
    waitForObstacles: true
    limitPodsToQuota: true
  userRBACAdmissionCheck: true
  schedulerName: ""
  defaultQueueName: ""
  slackQueueName: ""
  kueue:
    mode: auto
  kinds: []
