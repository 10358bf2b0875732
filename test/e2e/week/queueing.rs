//! Time limits and pipelines, and what they mean for a job's place in its queue.

use sandbox::prelude::*;

use super::finish;
use crate::clusters::plain;
use crate::kueue::support::{gpu_job, wait_pending, workload_of};

in_both_modes!(
    a_job_at_its_time_limit_goes_to_the_back_of_the_queue,
    a_brief_pause_renews_no_time_limit_on_the_same_quota,
    a_step_waits_with_no_quota_and_no_place
);

fn a_job_at_its_time_limit_goes_to_the_back_of_the_queue(s: &Scenario) {
    s.create_queue(8);
    let limited = s.submit(gpu_job("limited", 8).setting("timeLimitDuration", "1h").setting("onTimeLimit", "requeue"));
    let (pod, first_workload) = (limited.wait_running_pod(), workload_of(&limited));
    let waiting = ["a", "b"].map(|name| s.submit(gpu_job(name, 8)));
    waiting.iter().for_each(|aw| drop(workload_of(aw)));
    // A Workload's age counts in seconds.
    waiting[1].wait_phase("Suspended");
    waiting[1].stays_in("Suspended", 1);

    s.kubelet().refuse_to_die(&pod);
    limited.set("timeLimitDuration", "1s");
    limited.wait_phase("Suspending");
    limited.set("timeLimitDuration", "1h");
    s.stays(2, "its quota is held while its pod saves", || waiting.iter().all(|aw| aw.pods().is_empty()));
    s.kubelet().let_die(&pod);
    limited.wait_workload("to be a new one", |workload| workload.uid() != first_workload.uid());
    for _ in &waiting {
        finish(s, s.wait_for("another job to run", || waiting.iter().find(|aw| aw.get().phase() == "Running")));
    }

    limited.wait_replacement(&pod);
    limited.set("onTimeLimit", "fail");
    limited.set("timeLimitDuration", "1s");
    let ended = limited.wait_failed();
    assert_eq!(
        (ended.reason("Failed"), ended.retries(), &ended["status"]["disruptionCount"]),
        ("TimeLimitExceeded", 0, &Value::Null)
    );
    assert_eq!(limited.wait_event("Failed")["type"], "Warning");
    assert_eq!(waiting[0].wait_event("Succeeded")["type"], "Normal");
}

fn a_brief_pause_renews_no_time_limit_on_the_same_quota(s: &Scenario) {
    s.create_queue(8);
    let limited = s.submit(gpu_job("limited", 8).setting("timeLimitDuration", "1h"));
    let pod = limited.wait_running_pod();
    s.kubelet().refuse_to_die(&pod);
    limited.set("paused", "true");
    limited.wait_phase("Suspending");
    limited.set("paused", "false");
    s.kubelet().let_die(&pod);
    limited.wait_replacement(&pod);
    s.wait_until("its quota to have been given back in between", || {
        let mut held = Vec::from_iter(s.history("Workload").iter().map(|it| it.is("QuotaReserved")));
        held.dedup();
        held.ends_with(&[true, false, true])
    });
}

fn a_step_waits_with_no_quota_and_no_place(s: &Scenario) {
    s.create_queue(8);
    let train = s.submit(gpu_job("train", 8).setting("after", "prep, fetch"));
    let last = s.submit(gpu_job("last", 8).setting("after", "train"));
    train
        .wait("to name what it lacks", |it| it.message("AwaitingPredecessors").contains("fetch, which does not exist"));
    finish(s, &s.submit(gpu_job("fetch", 8)));
    let prep = s.submit(gpu_job("prep", 8));
    prep.wait_running_pod();
    let other = s.submit(gpu_job("other", 8));
    wait_pending(&other);
    other.wait_phase("Suspended");
    other.stays_in("Suspended", 1);
    let has_held_quota = |it: &Value| it.controller()["name"] == "train" && it.is("QuotaReserved");
    assert!(!s.history("Workload").iter().any(has_held_quota));

    finish(s, &prep);
    finish(s, &other);
    train.wait_running_pod();
    train.set("cancelled", "true");
    assert_eq!(last.wait_failed().reason("Failed"), "PredecessorFailed");
    assert_eq!(last.phases(), ["Suspended", "Failed"]);
}

#[test]
fn a_circle_is_named_and_a_deleted_step_is_looked_up() {
    let s = plain();
    for (name, code) in [("good", 0), ("bad", 1)] {
        let aw = s.submit(
            appwrapper(name, [job(name, runs(&format!("exit {code}"))).fails_at_once()])
                .impatient()
                .setting("retryLimit", "0"),
        );
        aw.wait("to end", |it| it["status"]["finishedAt"].is_string());
        aw.delete();
        aw.wait_gone();
    }
    let [a, b, after_good, after_bad] = [("a", "b"), ("b", "a"), ("c", "good"), ("d", "bad")]
        .map(|(name, after)| s.submit(endless(name).setting("after", after)));
    a.wait("to name the circle", |it| it.message("AwaitingPredecessors").ends_with("the circle a after b after a"));
    b.wait_event("PredecessorsInCircle");
    a.set("after", "");
    a.wait_running_pod();
    after_good.wait_running_pod();
    assert_eq!(after_bad.wait_failed().reason("Failed"), "PredecessorFailed");
}
