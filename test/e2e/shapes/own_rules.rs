//! A component's own "do not retry" is final.

use sandbox::prelude::*;

use super::{alone, assert_one_attempt, patient};
use crate::clusters::plain;

fn with_policy(name: &str) -> Value {
    let rule = json!({"action": "FailJob", "onExitCodes": {"operator": "NotIn", "values": [0]}});
    job(name, runs_forever()).with("/spec/podFailurePolicy/rules/-", rule)
}

#[test]
fn a_failure_by_a_rule_of_the_users_own_is_not_retried() {
    let s = plain();
    let rule = json!({"name": "stop", "action": "FailJobSet"});
    let set = job_set("set", [(1, job("ranks", runs_forever()).fails_at_once())]);
    let set = set.with("/spec/failurePolicy/rules/-", rule);
    let submit = |component: Value| s.submit(alone(component));
    let (ruled, set) = (submit(with_policy("ruled")), submit(set));
    let late = submit(job("late", runs_forever()).with("/spec/activeDeadlineSeconds", 2));
    let train = submit(pytorch_job("train", 1, runs_forever()).with("/spec/runPolicy/activeDeadlineSeconds", 2));
    [&ruled, &set].into_iter().for_each(|aw| s.kubelet().exit(&aw.wait_running_pod(), 3));
    // Its controller sets no timer, and looks at the deadline only when something changes.
    s.wait_until("the PyTorchJob's deadline", || {
        let touch = json!({}).annotated("example.com/touched", &chrono::Utc::now().timestamp().to_string());
        s.try_patch("PyTorchJob", "train", touch).ok();
        train.get()["status"]["failures"].is_array()
    });
    [ruled, set, late, train].iter().for_each(|aw| assert_one_attempt(aw, "Failed"));
}

#[test]
fn unless_a_disruption_caused_it() {
    let s = plain();
    let aw = s.submit(patient(appwrapper("aw", [with_policy("job")])));
    let first = aw.wait_running_pod();
    s.kubelet().disrupt(&first, "The node was low on resource: memory.");
    aw.wait_replacement(&first);
    assert_eq!((aw.get().retries(), &aw.get()["status"]["disruptionCount"]), (0, &json!(1)));
}
