//! Kueue's well-known names.

pub(crate) const GROUP: &str = "kueue.x-k8s.io";
pub(crate) const QUEUE_LABEL: &str = "kueue.x-k8s.io/queue-name";
pub(crate) const PRIORITY_LABEL: &str = "kueue.x-k8s.io/priority-class";
pub(crate) const TIME_LIMIT_LABEL: &str = "kueue.x-k8s.io/max-exec-time-seconds";
pub(crate) const PREBUILT_LABEL: &str = "kueue.x-k8s.io/prebuilt-workload-name";
pub(crate) const JOB_UID_LABEL: &str = "kueue.x-k8s.io/job-uid";
pub(crate) const GATES_ANNOTATION: &str = "kueue.x-k8s.io/admission-gated-by";
pub(crate) const FINALIZER: &str = "kueue.x-k8s.io/resource-in-use";
/// The admission gate of an AppWrapper that waits for others.
pub(crate) const AFTER_GATE: &str = "workload.codeflare.dev/after";

pub(crate) const QUOTA_RESERVED: &str = "QuotaReserved";
pub(crate) const ADMITTED: &str = "Admitted";
pub(crate) const EVICTED: &str = "Evicted";
pub(crate) const REQUEUED: &str = "Requeued";
pub(crate) const FINISHED: &str = "Finished";
pub(crate) const PODS_READY: &str = "PodsReady";
/// How the reason of an eviction begins when Kueue itself has deactivated the Workload.
pub(crate) const DEACTIVATED_DUE_TO: &str = "DeactivatedDueTo";
/// The reason of an eviction after which a Workload is back in the queue at once.
pub(crate) const NODE_FAILURES: &str = "NodeFailures";

/// On a Workload: how often gang capacity has timed out, and until when it is inactive for that.
pub(crate) const CAPACITY_BACKOFF: &str = "workload.codeflare.dev.appwrapper/capacity-backoff";
/// On a Workload: it is inactive because its AppWrapper is paused, and for no other reason.
pub(crate) const PAUSED_BY_US: &str = "workload.codeflare.dev.appwrapper/paused";
/// The reason of a Workload that is finished because its admission cannot be applied to its job.
pub(crate) const FAILED_TO_START: &str = "FailedToStart";
pub(crate) const DEFAULT_PRIORITY_CLASS: &str = "default";
