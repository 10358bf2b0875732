//! `report`.

use sandbox::prelude::*;

use super::shell::{Shell, assert_says};
use crate::clusters::plain;

#[test]
fn a_member_sees_where_the_gpu_time_went() {
    let s = plain();
    let aw = appwrapper("train", [job("train", runs_forever().gpus(8)).fails_at_once()])
        .setting("retryPausePeriodDuration", "3s");
    let aw = s.submit(aw.with("/spec/suspend", true).labelled("team", "vision"));
    aw.wait_phase("Suspended");
    aw.stays_in("Suspended", 2);
    aw.set_suspend(false);
    let first = aw.wait_running_pod();
    aw.wait_ready();
    aw.stays_in("Running", 2);
    s.kubelet().exit(&first, 1);
    s.kubelet().exit(&aw.wait_replacement(&first), 0);
    let spent = aw.wait_phase("Succeeded")["status"]["timeSpent"].take();

    let member = Shell::member(&s);
    let total = member.json("kubectl appwrapper report -l team=vision --since 1h")["total"].take();
    for (state, least) in [("queued", 2.0), ("starting", 0.0), ("running", 2.0), ("recovering", 2.0)] {
        let seconds = spent[state].as_f64().unwrap();
        assert!(seconds >= least && total["gpuSeconds"][state] == 8.0 * seconds, "{state}: {spent} {total}");
    }
    assert_eq!(total["lostGpuSecondsByCause"], json!({"Workload": total["gpuSeconds"]["recovering"]}));
    assert_says(&member.ok("kubectl appwrapper report"), &["productive", "Workload", first.node(), "/train"]);
    assert_eq!(member.json("kubectl appwrapper report -l team=other")["total"]["gpuSeconds"]["running"], 0.0);
    assert_says(&member.fails(2, "kubectl appwrapper report --since 7"), &["a duration with a unit"]);
}
