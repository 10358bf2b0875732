//! An operator that is offered only `v1beta1`. Kueue itself is the usual one, and converts.

use sandbox::prelude::*;

use super::support::*;
use super::{main_job, priority};
use crate::clusters::options;

#[test]
fn the_main_stories_hold_with_the_older_field_names() {
    let cluster = Cluster::private(
        options()
            .without_leader_election()
            .proxy()
            .replicas(0)
            .kueue(KueueOptions::external().waiting_for_pods().serving_v1beta1()),
    );
    cluster.proxy().hide_api_version("kueue.x-k8s.io", "v1beta2");
    cluster.operator().start_replica().unwrap();
    main_job::gets_one_workload(&Scenario::new(&cluster));
    main_job::the_end_lets_the_next_one_in(&Scenario::new(&cluster));
    priority::each_source_in_its_turn(&Scenario::new(&cluster));

    let s = Scenario::new(&cluster);
    main_job::a_preemptor_waits_for_the_victims_last_pod(&s);
    let preempted = workload_of(&s.appwrapper("victim"));
    assert!(preempted["status"]["accumulatedPastExecutionTimeSeconds"].as_i64() >= Some(2), "{preempted}");
    priority::the_global_default_comes_last(&s);

    let sent: String = cluster.proxy().writes().into_iter().map(|write| write.body).collect();
    for field in ["kueue.x-k8s.io/v1beta1", "priorityClassSource", "accumulatedPastExexcutionTimeSeconds"] {
        assert!(sent.contains(field), "{field}");
    }
    assert!(!sent.contains("priorityClassRef"));
}
