//! Narrated runs of the operator. Every line is read from the cluster, and a story that goes otherwise is an error.

pub mod bad_nodes;
pub mod clusters;
pub mod gpu_failure;
pub mod interruption;
mod narrator;
mod steps;
pub mod storage;
pub mod training;
