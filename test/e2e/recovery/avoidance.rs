//! When and where a retry runs.

use sandbox::prelude::*;

use super::own_fleet::OwnFleet;
use super::{avoided_by, gpu_job, on_node};
use crate::clusters::plain;

#[test]
fn a_retry_prefers_other_nodes_but_takes_what_there_is() {
    let s = plain();
    let aw = s.submit(gpu_job("aw").impatient());
    let first = aw.wait_running_pod();
    s.kubelet().exit(&first, 1);
    let second = aw.wait_replacement(&first);
    assert_eq!(avoided_by(&second), [first.node()]);
    assert_ne!(second.node(), first.node());

    s.kubelet().exit(&second, 1);
    let third = aw.wait_replacement(&second);
    assert_eq!(avoided_by(&third), [s.node(1), s.node(2)]);

    aw.set("avoidFailedNodes", "false");
    s.kubelet().exit(&third, 1);
    assert!(avoided_by(&aw.wait_replacement(&third)).is_empty());
}

#[test]
fn a_repeat_offender_is_avoided_by_new_jobs_across_a_restart() {
    let fleet = OwnFleet::new(json!({}));
    let s = &fleet.scenario;
    let bad_node = s.node(1);
    let fail_there = |name: &str| {
        let aw = appwrapper(name, [pod(name, on_node(runs("exit 1"), &bad_node))]);
        s.submit(aw.impatient().setting("retryLimit", "0")).wait_failed();
    };
    let newcomer = |name: &str| s.submit(appwrapper(name, [pod(name, runs_forever())])).wait_running_pod();
    fail_there("first");
    fail_there("second");
    assert!(avoided_by(&newcomer("early")).is_empty());
    fail_there("third");
    assert_eq!(fleet.wait_node_event("RepeatOffender")["involvedObject"]["name"], bad_node);

    fleet.restart_operator();
    fleet.wait_metric("appwrapper_repeat_offender_nodes 1");
    let late = newcomer("late");
    assert_eq!((avoided_by(&late), late.node()), (vec![bad_node.as_str()], s.node(2).as_str()));

    s.appwrapper("first").delete();
    fleet.wait_metric("appwrapper_repeat_offender_nodes 0");
}
