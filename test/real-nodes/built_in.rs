//! Training under Kueue's own integration. A process can have only one cluster of real nodes.

#[allow(dead_code, reason = "the other tests use the rest")]
mod cluster;
mod training;

use sandbox::prelude::*;
use sandbox::ranks::Launch;

const KUEUE: fn() -> KueueOptions = KueueOptions::built_in;

/// The others meet at that pod's name, which must lead to each replacement.
#[test]
#[ignore = "needs root"]
fn a_queued_job_trains_through_three_faults_of_its_first_pod() {
    let queued = |s: &Scenario, job: Value| {
        s.create_queue(24);
        job.queued().setting("spares", "1")
    };
    let remedies = ["RestartInPlace", "ReplacePod", "ReplacePod"];
    training::assert_trains_through_three_faults(Launch::Job, 0, queued, remedies);
}
