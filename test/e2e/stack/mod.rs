//! Today's training stack, under real controllers and in both of Kueue's modes.

mod claims;
mod counted;
mod leader_worker_set;
mod mpi_job;
mod ray;
pub mod support;
mod timeouts;
mod topology;
pub mod train_job;
mod volcano;
