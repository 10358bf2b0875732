//! Today's training stack, under real controllers and in both of Kueue's modes.

mod claims;
mod leader_worker_set;
mod mpi_job;
mod ray;
mod support;
mod timeouts;
mod topology;
mod train_job;
