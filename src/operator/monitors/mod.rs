//! The leader's duties beside the passes.

pub(crate) mod gang_capacity;
pub(crate) mod gpu_time;
pub(crate) mod history;
pub(crate) mod kept_logs;
pub(crate) mod kueue_mode;
pub(crate) mod nodes;
pub(crate) mod receivers;
pub(crate) mod slack_queue;
