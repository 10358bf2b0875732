//! Well-known names, spelt out here so that the tests do not take them from the code under test.

pub const API_VERSION: &str = "workload.codeflare.dev/v1beta2";
pub const FINALIZER: &str = "workload.codeflare.dev/finalizer";
pub const POD_FINALIZER: &str = "workload.codeflare.dev/pod-end";
/// On every component and pod, with the AppWrapper's name as its value.
pub const APPWRAPPER_LABEL: &str = "workload.codeflare.dev/appwrapper";
pub const SETTING_PREFIX: &str = "workload.codeflare.dev.appwrapper/";

pub const KUEUE_API_VERSION: &str = "kueue.x-k8s.io/v1beta2";
pub const QUEUE_LABEL: &str = "kueue.x-k8s.io/queue-name";
/// The LocalQueue of a scenario.
pub const QUEUE: &str = "default-queue";

pub const GPU: &str = "nvidia.com/gpu";
pub const GPU_HEALTH_LABEL: &str = "autopilot.ibm.com/gpuhealth";
/// On a scenario's nodes, with its namespace as the value.
pub const POOL_LABEL: &str = "sandbox.test/pool";

pub const PLACEHOLDER_LABEL: &str = "workload.codeflare.dev/placeholder";
pub const FENCE_TAINT: &str = "workload.codeflare.dev/gang-capacity";
/// On a node that Karpenter launches: how long it takes to become ready and lose [`BOOTING_TAINT`].
pub const BOOT_SECONDS_LABEL: &str = "sandbox.test/boot-seconds";
pub const BOOTING_TAINT: &str = "sandbox.test/booting";
