controllerManager:
  leaderElection: true
  metrics: {bindAddress: "127.0.0.1:8080"}
  health: {bindAddress: ":8081"}
appwrapper:
  slackQueueName: slack
  defaultQueueName: team-queue
  schedulerName: gang-scheduler
  userRBACAdmissionCheck: false
  enableKueueIntegrations: true
  kueueJobReconciller:
    waitForPodsReady: {enable: false}
    manageJobsWithoutQueueName: true
