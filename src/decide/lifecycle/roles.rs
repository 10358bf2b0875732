//! What one pod's fault means for the workload. This is the only place that says so.

use strum::VariantArray;

use crate::api::status::Remedy::{self, *};

/// What a pod is to the rest of the workload.
#[derive(Clone, Copy, Debug, PartialEq, VariantArray)]
pub(crate) enum Role {
    /// One of several ranks that need each other.
    Gang,
    /// The pod runs to an end, and no rank waits for it.
    Lone,
    /// The workload can do without it, while enough others run.
    Elastic,
    /// The pod's work is its own, and its controller replaces it.
    Independent,
    /// The pod never ends, and its controller brings it back.
    Service,
    /// The pod only helps the work.
    Auxiliary,
}

#[derive(Clone, Copy, Debug, PartialEq, VariantArray)]
pub(super) enum Fault {
    /// The pod has failed, or a container keeps crashing.
    Crash,
    /// The kubelet has started a container again.
    Restart,
    Deletion,
    /// The cluster has evicted the pod, or its node has failed under it.
    Disruption,
    /// The pod runs, but its node is flagged or is being taken away.
    BadNode,
}

impl Role {
    /// The least that mends the fault. The columns are in the order of [`Fault`].
    #[rustfmt::skip]
    pub(super) fn remedy(self, fault: Fault) -> Remedy {
        let row = match self {
            Self::Gang =>        [Reset,      Reset,  Reset,  Reset,  Reset],
            Self::Lone =>        [Await,      Ignore, Await,  Reset,  Reset],
            Self::Elastic =>     [Ignore,     Ignore, Ignore, Ignore, ReplacePod],
            Self::Independent => [Ignore,     Ignore, Ignore, Ignore, ReplacePod],
            Self::Service =>     [Await,      Ignore, Await,  Await,  Reset],
            Self::Auxiliary =>   [ReplacePod, Ignore, Ignore, Ignore, ReplacePod],
        };
        row[fault as usize]
    }
}

#[cfg(test)]
mod tests;
