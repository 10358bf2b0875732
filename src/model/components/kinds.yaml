# The built-in kinds, in the form that `appwrapper.kinds` takes in the configuration.
- apiVersion: v1
  kind: Pod
  knownToKueue: true
  podSets:
  - path: template

- apiVersion: v1
  kind: PersistentVolumeClaim
  lifetime: retained

- apiVersion: resource.k8s.io/v1
  kind: ResourceClaimTemplate
  lifetime: appwrapper
  neededInQueue: true

# Its controller makes the ResourceClaimTemplate that the pods name. It takes no node until a pod claims from that.
- apiVersion: resource.nvidia.com/v1beta1
  kind: ComputeDomain
  lifetime: appwrapper
  neededInQueue: true

- apiVersion: apps/v1
  kind: Deployment
  knownToKueue: true
  neverEnds: true
  independentPods: [{present: template.spec}]
  podSets: &replicated
  - path: template.spec.template
    replicas: [{path: template.spec.replicas}]

- apiVersion: apps/v1
  kind: StatefulSet
  knownToKueue: true
  neverEnds: true
  # Its pods have a label of the name and a hash.
  longestName: 52
  podSets: *replicated
  startOrder:
    unless: {fields: {template.spec.podManagementPolicy: Parallel}}

- apiVersion: batch/v1
  kind: Job
  knownToKueue: true
  longestName: 63
  podSets:
  - path: template.spec.template
    replicas: [{path: template.spec.parallelism, atMost: template.spec.completions}]
    podIndexLabel: batch.kubernetes.io/job-completion-index
  # A Job gives its verdict first, and turns Complete or Failed only once its pods have stopped.
  succeeded: [{condition: SuccessCriteriaMet}, {condition: Complete}]
  failed: [{condition: FailureTarget}, {condition: Failed}]
  doNotRetry:
  - condition: Failed
    reasons: &ownRules [PodFailurePolicy, FailedIndexes, MaxFailedIndexesExceeded, DeadlineExceeded]
  - condition: FailureTarget
    reasons: *ownRules
  failureRulesPath: template.spec.podFailurePolicy.rules
  deadlinePath: template.spec.activeDeadlineSeconds
  rankedWhen: {fields: {template.spec.completionMode: Indexed}}
  independentPods:
  - present: template.spec.backoffLimitPerIndex
  - exceeds: [template.spec.completions, template.spec.parallelism]
  work:
    total: template.spec.completions
    succeeded: template.status.succeeded
    failed: template.status.failedIndexes
    indexes: template.status.completedIndexes
  # In a sweep, a disruption uses none of an index's retries, and the index waits for its old pod to end.
  overrides:
  - when: {present: template.spec.backoffLimitPerIndex, absent: template.spec.podReplacementPolicy}
    merge: &oneAtATime {spec: {podReplacementPolicy: Failed}}
  - when: {exceeds: &waves [template.spec.completions, template.spec.parallelism], absent: template.spec.podReplacementPolicy}
    merge: *oneAtATime
  - when:
      present: template.spec.backoffLimitPerIndex
      absent: template.spec.podFailurePolicy
      fields: &allowsRules {template.spec.template.spec.restartPolicy: Never, template.spec.podReplacementPolicy: Failed}
    merge: &freeDisruptions
      spec: {podFailurePolicy: {rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget, status: "True"}]}]}}
  - when: {exceeds: *waves, absent: template.spec.podFailurePolicy, fields: *allowsRules}
    merge: *freeDisruptions
  suspendPath: template.spec.suspend
  cleanupPath: template.spec.successPolicy
  ttlPath: template.spec.ttlSecondsAfterFinished

- apiVersion: jobset.x-k8s.io/v1alpha2
  kind: JobSet
  knownToKueue: true
  podSets:
  - path: template.spec.replicatedJobs[*].template.spec.template
    replicas:
    - path: template.spec.replicatedJobs[*].replicas
    - path: template.spec.replicatedJobs[*].template.spec.parallelism
      atMost: template.spec.replicatedJobs[*].template.spec.completions
    podIndexLabel: batch.kubernetes.io/job-completion-index
    subGroupIndexLabel: jobset.sigs.k8s.io/job-index
    launcher: {fields: {"template.spec.replicatedJobs[*].name": launcher}}
  succeeded: [{condition: Completed}]
  failed: [{condition: Failed}]
  doNotRetry: [{condition: Failed, reasons: [FailJobSetFailurePolicyAction, DeadlineExceeded]}]
  failureRulesPath: template.spec.failurePolicy.rules
  deadlinePath: template.spec.replicatedJobs[*].template.spec.activeDeadlineSeconds
  ownRestarts: {limit: template.spec.failurePolicy.maxRestarts, count: template.status.restarts}
  groups:
    path: template.spec.replicatedJobs
    statusPath: template.status.replicatedJobsStatus
    inOrder: {fields: {template.spec.startupPolicy.startupPolicyOrder: InOrder}}
  suspendPath: template.spec.suspend
  leftoverPods: removePods
  cleanupPath: template.spec.successPolicy
  ttlPath: template.spec.ttlSecondsAfterFinished

- apiVersion: trainer.kubeflow.org/v1alpha1
  kind: TrainJob
  trainingRuntime: true
  replacesDeclaredPodSets: true
  podSets:
  - path: template.resolved.replicatedJobs[*].template.spec.template
    replicas:
    - path: template.resolved.replicatedJobs[*].replicas
    - path: template.resolved.replicatedJobs[*].template.spec.parallelism
    podIndexLabel: batch.kubernetes.io/job-completion-index
    subGroupIndexLabel: jobset.sigs.k8s.io/job-index
    launcher: {fields: {"template.resolved.replicatedJobs[*].name": launcher}}
  succeeded: [{condition: Complete}]
  failed: [{condition: Failed}]
  doNotRetry:
  - condition: Failed
    reasons: [FailJobSetFailurePolicyAction, DeadlineExceeded, TrainingRuntimeNotSupported]
  failureRulesPath: template.resolved.failurePolicy.rules
  deadlinePath: template.spec.activeDeadlineSeconds
  ownRestarts: {limit: template.resolved.failurePolicy.maxRestarts}
  groups:
    path: template.resolved.replicatedJobs
    statusPath: template.status.jobsStatus
    inOrder: {fields: {template.resolved.startupPolicy.startupPolicyOrder: InOrder}}
  suspendPath: template.spec.suspend
  leftoverPods: removePods
  cleanupPath: template.resolved.successPolicy

- apiVersion: trainer.kubeflow.org/v1alpha1
  kind: TrainingRuntime
  lifetime: appwrapper

- &kubeflow
  apiVersion: kubeflow.org/v1
  kind: PyTorchJob
  knownToKueue: true
  podSets:
  - path: template.spec.pytorchReplicaSpecs.Master.template
    replicas: [{path: template.spec.pytorchReplicaSpecs.Master.replicas}]
    podIndexLabel: &replica training.kubeflow.org/replica-index
  - path: template.spec.pytorchReplicaSpecs.Worker.template
    replicas: [{path: template.spec.pytorchReplicaSpecs.Worker.replicas}]
    minReplicas: template.spec.elasticPolicy.minReplicas
    maxReplicas: template.spec.elasticPolicy.maxReplicas
    # That is where the controller puts the rendezvous.
    firstIsHead: {absent: template.spec.elasticPolicy.rdzvHost}
    podIndexLabel: *replica
  succeeded: [{condition: Succeeded}]
  failed: [{condition: Failed}]
  doNotRetry: [{condition: Failed, message: active longer than specified deadline}]
  deadlinePath: template.spec.runPolicy.activeDeadlineSeconds
  suspendPath: template.spec.runPolicy.suspend
  cleanupPath: template.spec.runPolicy.cleanPodPolicy
  ttlPath: template.spec.runPolicy.ttlSecondsAfterFinished

- <<: *kubeflow
  kind: TFJob
  knownToKueue: false
  # Parameter servers never end, but an evaluator may still be at work on the last checkpoint.
  leftoverPods: wait
  cleanupPath: null
  podSets:
  - path: template.spec.tfReplicaSpecs.Chief.template
    replicas: [{path: template.spec.tfReplicaSpecs.Chief.replicas}]
    podIndexLabel: *replica
  - path: template.spec.tfReplicaSpecs.Master.template
    replicas: [{path: template.spec.tfReplicaSpecs.Master.replicas}]
    podIndexLabel: *replica
  - path: template.spec.tfReplicaSpecs.PS.template
    replicas: [{path: template.spec.tfReplicaSpecs.PS.replicas}]
    podIndexLabel: *replica
  - path: template.spec.tfReplicaSpecs.Worker.template
    replicas: [{path: template.spec.tfReplicaSpecs.Worker.replicas}]
    podIndexLabel: *replica
  - path: template.spec.tfReplicaSpecs.Evaluator.template
    replicas: [{path: template.spec.tfReplicaSpecs.Evaluator.replicas}]
    podIndexLabel: *replica

- <<: *kubeflow
  kind: XGBoostJob
  knownToKueue: false
  podSets:
  - path: template.spec.xgbReplicaSpecs.Master.template
    replicas: [{path: template.spec.xgbReplicaSpecs.Master.replicas}]
    podIndexLabel: *replica
  - path: template.spec.xgbReplicaSpecs.Worker.template
    replicas: [{path: template.spec.xgbReplicaSpecs.Worker.replicas}]
    podIndexLabel: *replica

- <<: *kubeflow
  kind: JAXJob
  knownToKueue: false
  podSets:
  - path: template.spec.jaxReplicaSpecs.Worker.template
    replicas: [{path: template.spec.jaxReplicaSpecs.Worker.replicas}]
    podIndexLabel: *replica

- <<: *kubeflow
  kind: PaddleJob
  knownToKueue: false
  podSets:
  - path: template.spec.paddleReplicaSpecs.Master.template
    replicas: [{path: template.spec.paddleReplicaSpecs.Master.replicas}]
    podIndexLabel: *replica
  - path: template.spec.paddleReplicaSpecs.Worker.template
    replicas: [{path: template.spec.paddleReplicaSpecs.Worker.replicas}]
    podIndexLabel: *replica

- &mpi
  <<: *kubeflow
  kind: MPIJob
  knownToKueue: false
  # Workers only wait for the launcher, and never end.
  leftoverPods: removePods
  cleanupPath: null
  podSets:
  - path: template.spec.mpiReplicaSpecs.Launcher.template
    replicas: [{path: template.spec.mpiReplicaSpecs.Launcher.replicas}]
    podIndexLabel: *replica
    launcher: {present: template.spec.mpiReplicaSpecs.Launcher}
  - path: template.spec.mpiReplicaSpecs.Worker.template
    replicas: [{path: template.spec.mpiReplicaSpecs.Worker.replicas, default: 0}]
    podIndexLabel: *replica
    indexedFromOne: {fields: {template.spec.runLauncherAsWorker: "true"}}

- <<: *mpi
  apiVersion: kubeflow.org/v2beta1
  doNotRetry: [{condition: Failed, reasons: [DeadlineExceeded]}]
  startOrder:
    when: {fields: {template.spec.launcherCreationPolicy: WaitForWorkersReady}}
    first: {path: template.spec.mpiReplicaSpecs.Worker.replicas, default: 0}

- apiVersion: ray.io/v1
  kind: RayCluster
  completedAs: Ray
  replacesDeclaredPodSets: true
  longestName: 53
  # Its failed state can pass, so it reports no failure.
  neverEnds: true
  # A cluster that its owner wanted ended once idle has done its work. Deleted, it could not say so.
  succeeded: [{fields: {template.spec.idleSuspend: "true"}}]
  overrides:
  - when: {present: template.spec.idleTerminationOptions}
    merge: {spec: {idleTerminationOptions: {policy: Suspend}}}
  podSets:
  - path: template.spec.headGroupSpec.template
  - path: template.spec.workerGroupSpecs[*].template
    replicas:
    - {path: "template.spec.workerGroupSpecs[*].replicas", default: 0}
    - path: template.spec.workerGroupSpecs[*].numOfHosts
    heldInRange: true
    autoscaled: {fields: {template.spec.enableInTreeAutoscaling: "true"}}
    noneWhen: [{fields: {"template.spec.workerGroupSpecs[*].suspend": "true"}}]
    minReplicas: template.spec.workerGroupSpecs[*].minReplicas
    maxReplicas: template.spec.workerGroupSpecs[*].maxReplicas
  suspendPath: template.spec.suspend

- apiVersion: ray.io/v1
  kind: RayService
  completedAs: Ray
  longestName: 47
  neverEnds: true
  podSets:
  - path: template.spec.rayClusterConfig.headGroupSpec.template
  - path: template.spec.rayClusterConfig.workerGroupSpecs[*].template
    replicas:
    - {path: "template.spec.rayClusterConfig.workerGroupSpecs[*].replicas", default: 0}
    - path: template.spec.rayClusterConfig.workerGroupSpecs[*].numOfHosts
    heldInRange: true
    autoscaled: {fields: {template.spec.rayClusterConfig.enableInTreeAutoscaling: "true"}}
    noneWhen: [{fields: {"template.spec.rayClusterConfig.workerGroupSpecs[*].suspend": "true"}}]
    minReplicas: template.spec.rayClusterConfig.workerGroupSpecs[*].minReplicas
    maxReplicas: template.spec.rayClusterConfig.workerGroupSpecs[*].maxReplicas
  suspendPath: template.spec.suspend

- apiVersion: ray.io/v1
  kind: RayJob
  completedAs: Ray
  longestName: 47
  replacesDeclaredPodSets: true
  podSets:
  - path: template.spec.rayClusterSpec.headGroupSpec.template
  - path: template.spec.rayClusterSpec.workerGroupSpecs[*].template
    replicas:
    - {path: "template.spec.rayClusterSpec.workerGroupSpecs[*].replicas", default: 0}
    - path: template.spec.rayClusterSpec.workerGroupSpecs[*].numOfHosts
    heldInRange: true
    autoscaled: {fields: {template.spec.rayClusterSpec.enableInTreeAutoscaling: "true"}}
    noneWhen: [{fields: {"template.spec.rayClusterSpec.workerGroupSpecs[*].suspend": "true"}}]
    minReplicas: template.spec.rayClusterSpec.workerGroupSpecs[*].minReplicas
    maxReplicas: template.spec.rayClusterSpec.workerGroupSpecs[*].maxReplicas
  - path: template.spec.submitterPodTemplate
    dueWhen: {present: template.status.dashboardURL}
    noneWhen:
    - fields: {template.spec.submissionMode: HTTPMode}
    - fields: {template.spec.submissionMode: InteractiveMode}
    - fields: {template.spec.submissionMode: SidecarMode}
    default:
      spec:
        restartPolicy: Never
        containers:
        - name: ray-job-submitter
          image: template.spec.rayClusterSpec.headGroupSpec.template.spec.containers[0].image
          resources:
            requests: {cpu: 500m, memory: 200Mi}
            limits: {cpu: "1", memory: 1Gi}
  suspendPath: template.spec.suspend
  succeeded:
  - fields: {template.status.jobDeploymentStatus: Complete, template.status.jobStatus: SUCCEEDED}
  failed:
  - fields: {template.status.jobDeploymentStatus: Failed}
  - fields: {template.status.jobDeploymentStatus: Complete, template.status.jobStatus: FAILED}
  doNotRetry:
  - fields: {template.status.jobDeploymentStatus: Failed}
    reasons: [DeadlineExceeded]
  - fields: {template.status.jobDeploymentStatus: Complete, template.status.jobStatus: STOPPED}
  - fields: {template.status.jobDeploymentStatus: ValidationFailed}
  restarting:
  - fields: {template.status.jobDeploymentStatus: Retrying}
  - fields: {template.status.jobDeploymentStatus: Initializing}
  leftoverPods: removeComponent
  # Either could delete the RayJob before its outcome is read. Kueue may insist on the shutdown, so that is put off.
  overrides:
  - merge: {spec: {deletionStrategy: null}}
  - when: {fields: {template.spec.shutdownAfterJobFinishes: "true"}}
    merge: {spec: {ttlSecondsAfterFinished: 2147483647}}

- apiVersion: leaderworkerset.x-k8s.io/v1
  kind: LeaderWorkerSet
  neverEnds: true
  # A group's size includes its leader, which is one more worker unless it has a template of its own.
  podSets:
  - path: template.spec.leaderWorkerTemplate.leaderTemplate
    replicas: [{path: template.spec.replicas}]
    podIndexLabel: &group leaderworkerset.sigs.k8s.io/group-index
  - path: template.spec.leaderWorkerTemplate.workerTemplate
    ifPresent: template.spec.leaderWorkerTemplate.leaderTemplate
    replicas: [{path: template.spec.replicas}, {path: template.spec.leaderWorkerTemplate.size, minus: 1}]
    podIndexLabel: &member leaderworkerset.sigs.k8s.io/worker-index
    indexedFromOne: {present: template.spec.leaderWorkerTemplate.leaderTemplate}
  - path: template.spec.leaderWorkerTemplate.workerTemplate
    ifAbsent: template.spec.leaderWorkerTemplate.leaderTemplate
    replicas: [{path: template.spec.replicas}, {path: template.spec.leaderWorkerTemplate.size}]
    podIndexLabel: *member
    subGroupIndexLabel: *group
  startOrder:
    when: {fields: {template.spec.startupPolicy: LeaderReady}}
    first: {path: template.spec.replicas}

- apiVersion: batch.volcano.sh/v1alpha1
  kind: Job
  podSets:
  - path: template.spec.tasks[*].template
    replicas: [{path: "template.spec.tasks[*].replicas", default: 0}]
    laterWhen: {present: "template.spec.tasks[*].dependsOn"}
  hasOwnScheduler: true
  # It gives each verdict first, and takes the final phase only once its pods have stopped.
  succeeded:
  - fields: {template.status.state.phase: Completing}
  - fields: {template.status.state.phase: Completed}
  failed:
  - fields: {template.status.state.phase: Failed}
  doNotRetry:
  - fields: {template.status.state.phase: Terminating}
  - fields: {template.status.state.phase: Terminated}
  - fields: {template.status.state.phase: Aborting}
  - fields: {template.status.state.phase: Aborted}
  restarting:
  - fields: {template.status.state.phase: Restarting}
  - fields: {template.status.state.phase: Pending}
  failureRulesPath: template.spec.policies
  minPodsPath: template.spec.minAvailable
  ttlPath: template.spec.ttlSecondsAfterFinished

- apiVersion: sparkoperator.k8s.io/v1beta2
  kind: SparkApplication
  completedAs: Spark
  replacesDeclaredPodSets: true
  podSets:
  - path: template.spec.driver.template
  # The driver asks for executors, replaces lost ones, and may work on without any.
  - path: template.spec.executor.template
    replicas: [{path: template.spec.executor.instances}]
    autoscaled: {fields: {template.spec.dynamicAllocation.enabled: "true"}}
    maxReplicas: template.spec.dynamicAllocation.maxExecutors
    optional: true
  succeeded: [{fields: {template.status.applicationState.state: COMPLETED}}]
  failed:
  - fields: {template.status.applicationState.state: FAILED}
    messagePath: template.status.applicationState.errorMessage
  restarting:
  - fields: {template.status.applicationState.state: SUBMISSION_FAILED}
  - fields: {template.status.applicationState.state: PENDING_RERUN}
  leftoverPods: removePods
  suspendPath: template.spec.suspend
  ttlPath: template.spec.timeToLiveSeconds

- apiVersion: kubeflow.org/v1
  kind: Notebook
  neverEnds: true
  longestName: 52
  podSets:
  - path: template.spec.template
  podsInheritMetadata: true
  # Its user, or the culler of idle notebooks, has stopped it.
  succeeded: [{present: template.metadata.annotations.kubeflow-resource-stopped}]
