//! `report`.

use chrono::{TimeDelta, Utc};
use sandbox::prelude::*;

use super::shell::{Shell, assert_says};
use crate::clusters::plain;
use crate::kueue::support::managed_elsewhere;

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

/// No silence of less than minutes is unusual, so the test writes the status itself, where the operator leaves it alone.
#[test]
fn a_silent_job_is_shown_as_idle_and_reported_if_it_holds_gpus() {
    let s = plain();
    let ago = |minutes| json!(Utc::now() - TimeDelta::minutes(minutes));
    for (name, gpus, silent_since) in [("stuck", 8, ago(125)), ("busy", 8, Value::Null), ("small", 0, ago(185))] {
        s.submit(managed_elsewhere(appwrapper(name, [job(name, runs_forever().gpus(gpus))])));
        let attempt = json!({"number": 1, "wasReady": true, "silentSince": silent_since});
        let spent = json!({"queued": 0, "starting": 0, "running": 60, "recovering": 0, "until": ago(0)});
        s.patch_status("AppWrapper", name, json!({"phase": "Running", "attempt": attempt, "timeSpent": spent}));
    }
    let member = Shell::member(&s);
    let lines = |command: &str, words| member.ok(&format!("kubectl appwrapper {command} | grep '{words}'"));
    let (idle, silent) = (lines("list", "idle for"), lines("report", "silent for"));
    assert_eq!((idle.lines().count(), silent.lines().count()), (2, 1), "{idle}{silent}");
    assert_says(&idle, &["stuck", "idle for 2h", "small", "idle for 3h"]);
    assert_says(&silent, &["/stuck admin 8 GPUs silent for 2h"]);
}
