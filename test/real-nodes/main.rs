//! The tests that need a real kubelet, and so root. `cargo test-real-nodes` runs them, and `cargo test` ignores them.

mod agent;
mod cluster;
mod commands;
mod comparison;
mod kinds;
mod logs;
mod machine;
mod network;
mod nodes;
mod pipeline;
mod shapes;
mod sound;
mod training;
mod verdicts;

const KUEUE: fn() -> sandbox::prelude::KueueOptions = sandbox::prelude::KueueOptions::external;

/// Further clusters can starve the shared one's leader out of its Lease. A test that starts one reads this lock, and a
/// test that needs the same leader for minutes writes it.
static CORES: std::sync::RwLock<()> = std::sync::RwLock::new(());
