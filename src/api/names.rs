//! Names that other programs depend on.

pub(crate) const GROUP: &str = "workload.codeflare.dev";
pub(crate) const API_VERSION: &str = "workload.codeflare.dev/v1beta2";
pub(crate) const KIND: &str = "AppWrapper";
pub(crate) const PLURAL: &str = "appwrappers";

/// The `spec.managedBy` that means this operator.
pub(crate) const CONTROLLER: &str = "workload.codeflare.dev/appwrapper-controller";
/// On what MultiKueue has sent here from another cluster.
pub(crate) const ORIGIN_LABEL: &str = "kueue.x-k8s.io/multikueue-origin";
/// The `spec.managedBy` of an AppWrapper whose copy runs on another cluster.
pub(crate) const MULTIKUEUE: &str = "kueue.x-k8s.io/multikueue";
pub(crate) const FINALIZER: &str = "workload.codeflare.dev/finalizer";
/// On a pod: it stays until its end has been stored.
pub(crate) const POD_FINALIZER: &str = "workload.codeflare.dev/pod-end";
pub(crate) const FIELD_MANAGER: &str = "appwrapper-operator";
/// The Go operator's too, so that the two never lead at once.
pub(crate) const LEASE_NAME: &str = "f134c674.codeflare.dev";
pub(crate) const MUTATING_PATH: &str = "/mutate-workload-codeflare-dev-v1beta2-appwrapper";
pub(crate) const VALIDATING_PATH: &str = "/validate-workload-codeflare-dev-v1beta2-appwrapper";
pub(crate) const INJECTING_PATH: &str = "/inject-agent";

/// The agent's program in the operator's image, and its init container and volume in a pod.
pub(crate) const AGENT: &str = "appwrapper-agent";
pub(crate) const AGENT_FOLDER: &str = "/.appwrapper";
/// On a pod: the webhook is to give it an agent.
pub(crate) const AGENT_LABEL: &str = "workload.codeflare.dev/agent";
/// On a pod: why the webhook gave it no agent.
pub(crate) const UNSUPERVISED: &str = "workload.codeflare.dev.appwrapper/unsupervised";

/// On every component and pod: the AppWrapper's name.
pub(crate) const APPWRAPPER_LABEL: &str = "workload.codeflare.dev/appwrapper";
pub(crate) const USER_LABEL: &str = "workload.codeflare.dev/user";
pub(crate) const USER_ID_LABEL: &str = "workload.codeflare.dev/userid";

pub(crate) const ANNOTATION_PREFIX: &str = "workload.codeflare.dev.appwrapper/";
/// On a component: it does not hold back success.
pub(crate) const AUXILIARY: &str = "workload.codeflare.dev.appwrapper/auxiliary";
/// On a component: its pods are the gang's spares.
pub(crate) const SPARE: &str = "workload.codeflare.dev.appwrapper/spare";
/// The scheduling gate that keeps a spare from taking a node before the gang has all that it needs.
pub(crate) const SPARE_GATE: &str = "workload.codeflare.dev/spare";
/// On an AppWrapper or a component: what one pod's failure means.
pub(crate) const ON_POD_FAILURE: &str = "workload.codeflare.dev.appwrapper/onPodFailure";
/// On a component: it is ready and healthy with this many pods.
pub(crate) const MIN_PODS: &str = "workload.codeflare.dev.appwrapper/minPods";
/// On a component: whether it goes with each attempt, goes with the AppWrapper, or stays.
pub(crate) const LIFETIME: &str = "workload.codeflare.dev.appwrapper/lifetime";
/// On a pod: the index of the component that it belongs to.
pub(crate) const COMPONENT_INDEX: &str = "workload.codeflare.dev.appwrapper/component";
/// On a pod: the index of its pod set within that component.
pub(crate) const POD_SET_INDEX: &str = "workload.codeflare.dev.appwrapper/pod-set";
/// On a pod: the number of the attempt that it belongs to.
pub(crate) const ATTEMPT: &str = "workload.codeflare.dev.appwrapper/attempt";
/// On a pod, written by its own program: when it last made progress.
pub(crate) const HEARTBEAT: &str = "workload.codeflare.dev.appwrapper/heartbeat";
/// On a pod or a retained component: the UID of the AppWrapper that it was made for.
pub(crate) const OWNER_UID: &str = "workload.codeflare.dev.appwrapper/uid";
/// On a pod and its template: what its claims amount to, as JSON, by the resource that health rules name.
pub(crate) const CLAIMED_DEVICES: &str = "workload.codeflare.dev.appwrapper/claimed-devices";
/// On a TrainJob: the outline of the JobSet that its runtime makes.
pub(crate) const RESOLVED: &str = "workload.codeflare.dev.appwrapper/resolved";
/// On an AppWrapper: digests of its components as submitted and as stored.
pub(crate) const SUBMITTED: &str = "workload.codeflare.dev.appwrapper/submitted";
/// On an AppWrapper: how it has ended. A backup keeps annotations, and drops the status.
pub(crate) const FINISHED: &str = "workload.codeflare.dev.appwrapper/finished";
/// On an AppWrapper: how often its templates have been edited.
pub(crate) const REVISION: &str = "workload.codeflare.dev.appwrapper/revision";
/// On an AppWrapper: what its next copy on another cluster starts from.
pub(crate) const CARRIED: &str = "workload.codeflare.dev.appwrapper/carried";
/// What the operator itself writes on an AppWrapper.
pub(crate) const BOOKKEEPING: [&str; 4] = [SUBMITTED, FINISHED, REVISION, CARRIED];
/// On a record: the receiver that has yet to be told of it.
pub(crate) const NOTIFY_LABEL: &str = "workload.codeflare.dev/notify";
/// On a ClusterQueue: its lending limits are the operator's.
pub(crate) const SLACK_QUEUE: &str = "workload.codeflare.dev.appwrapper/slack-queue";
pub(crate) const POD_INDEX_LABEL: &str = "workload.codeflare.dev.appwrapper/tas-pod-index-label";
pub(crate) const SUB_GROUP_INDEX_LABEL: &str = "workload.codeflare.dev.appwrapper/tas-sub-group-index-label";
pub(crate) const SUB_GROUP_COUNT: &str = "workload.codeflare.dev.appwrapper/tas-sub-group-count";

pub(crate) const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
pub(crate) const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";
pub(crate) const ATTEMPT_VARIABLE: &str = "APPWRAPPER_ATTEMPT";
pub(crate) const LAST_CAUSE_VARIABLE: &str = "APPWRAPPER_LAST_CAUSE";
pub(crate) const SCRATCH_VARIABLE: &str = "APPWRAPPER_SCRATCH";
