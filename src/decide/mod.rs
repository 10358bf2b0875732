//! The rules. Each decider is a pure function from facts to a plan.

pub(crate) mod admission;
pub(crate) mod agents;
pub(crate) mod gang;
pub(crate) mod kept_logs;
pub(crate) mod kueue;
pub(crate) mod lifecycle;
pub(crate) mod notices;
pub(crate) mod plan;
