//! End-to-end tests: the real operator on a real control plane, with a module for each topic.
//!
//! A test takes a [`sandbox::Scenario`] from [`clusters`]. `cargo doc -p sandbox --open` describes what it offers.

mod agents;
mod anti_affinity;
mod availability;
mod binaries;
mod certificates;
mod clusters;
mod components;
mod deadlines;
mod defaults;
mod exit_codes;
mod faults;
mod harness;
mod in_place;
mod install;
mod karpenter;
mod kept;
mod kinds;
mod kueue;
mod lifecycle;
mod manifests;
mod metrics;
mod migration;
mod multikueue;
mod outside;
mod plugin;
mod reapply;
mod recovery;
mod refusals;
mod request_counts;
mod samples;
mod shapes;
mod slack_queue;
mod sound;
mod stack;
mod stale_caches;
mod stand_ins;
mod success;
mod takeover;
mod tear_down;
mod tenants;
mod warnings;
mod week;
mod without_webhooks;
