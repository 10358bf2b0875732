//! What a week on a shared cluster takes: time limits, pipelines, edits, history and an admin's policy.

/// Each story as two tests: with our job side, and with Kueue's.
macro_rules! in_both_modes {
    ($($story:ident),*) => {$(
        mod $story {
            #[test]
            fn with_our_job_side() {
                super::$story(&crate::clusters::external_kueue());
            }

            #[test]
            fn with_kueues_job_side() {
                super::$story(&crate::clusters::built_in_kueue());
            }
        }
    )*};
}

mod admin;
mod commands;
mod notices;
mod queueing;

use sandbox::prelude::*;

fn finish(s: &Scenario, aw: &AppWrapper) {
    s.kubelet().exit(&aw.wait_running_pod(), 0);
    aw.wait_phase("Succeeded");
}
