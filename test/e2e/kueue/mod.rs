//! The job side, against real Kueue.

pub mod admission_checks;
mod differential;
mod eviction;
mod labels;
mod main_job;
mod managed_cluster;
mod modes;
mod older_api;
mod pausing;
mod pods_ready;
mod priority;
mod quota;
pub mod support;
pub mod topology;
mod workloads;
