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
mod shapes;
mod sound;
mod verdicts;
