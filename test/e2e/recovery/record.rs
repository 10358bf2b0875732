//! What `status.failures` keeps of an attempt.

use sandbox::prelude::*;

use super::{failures, let_a_second_pass, recorded};
use crate::clusters::plain;

#[test]
fn the_first_pod_to_fail_is_named_after_its_pods_are_gone() {
    let s = plain();
    let aw = s.submit(appwrapper("aw", [job("job", runs_forever()).ranks(3)]).setting("retryLimit", "0"));
    let pods = aw.wait_held_pods(3);
    let (first, others) = pods.split_last().unwrap();
    // The operator learns of all three failures at once.
    let lag = s.delay_events("pods", Duration::MAX);
    s.kubelet().exit_container(first, "main", 9, "out of memory");
    let_a_second_pass(&aw);
    others.iter().for_each(|pod| s.kubelet().exit(pod, 1));
    s.wait_until("all three to fail", || aw.pods().iter().filter(|pod| pod.phase() == "Failed").count() == 3);
    drop(lag);

    let failed = aw.wait_failed();
    assert!(aw.pods().is_empty());
    let expected = json!({
        "attempt": 1, "time": failures(&failed)[0]["time"], "cause": "Workload", "reason": "FoundFailedPods",
        "remedy": "Fail",
        "pod": first.name(), "container": "main", "node": first.node(), "exitCode": 9, "message": "out of memory",
    });
    let times =
        ["startedAt", "readyAt", "lostSeconds", "provisional"].map(|field| (field, &failures(&failed)[0][field]));
    assert!(text(times[0].1) <= text(times[1].1) && text(times[1].1) <= text(&expected["time"]), "{failed}");
    let expected = times
        .iter()
        .filter(|it| !it.1.is_null())
        .fold(expected, |all, it| all.with(&format!("/{}", it.0), it.1.clone()));
    assert_eq!(failures(&failed), [expected]);
    let sentence = format!("pod {} on node {}, container main, exited 9: out of memory", first.name(), first.node());
    assert_eq!(failed.message("Unhealthy"), sentence);
    let event = aw.wait_event("AttemptFailed");
    assert_eq!([text(&event["type"]), text(&event["message"])], ["Warning", &sentence]);
    let table = s.kubectl().run(&["get", "aw", "-o", "wide"]).stdout;
    assert!(table.contains("RETRIES") && table.contains("FoundFailedPods"), "{table}");
}

#[test]
fn the_end_of_the_log_is_recorded_only_on_request() {
    let s = plain();
    let script = "for i in $(seq 500); do echo step $i loss 0.123456 lr 0.0003; done; echo the disk is full; exit 1";
    let submit = |name: &str, captures| {
        let aw = appwrapper(name, [pod(name, runs(script))]).impatient();
        s.submit(aw.setting("retryLimit", "0").setting("captureLogTail", captures))
    };
    let (asked, unasked) = (submit("asked", "true"), submit("unasked", "false"));
    let failed = asked.wait_failed();
    assert!(
        recorded(&failed, "message")[0].ends_with("\nstep 500 loss 0.123456 lr 0.0003\nthe disk is full"),
        "{failed}"
    );
    assert!(text(&asked.wait_event("AttemptFailed")["message"]).ends_with("the disk is full"));
    assert_eq!(recorded(&unasked.wait_failed(), "message"), ["Error"]);
}

#[test]
fn the_last_ten_attempts_are_kept_with_a_bounded_message() {
    let s = plain();
    let script = format!("echo {} > /dev/termination-log; exit 1", "é".repeat(900));
    let aw = s.submit(appwrapper("aw", [pod("pod", runs(&script))]).impatient().setting("retryLimit", "11"));
    for retries in 1..=11 {
        aw.wait("to be retried", |aw| aw.retries() >= retries);
    }
    let failed = aw.wait_failed();
    let attempts: Vec<_> = failures(&failed).iter().map(|failure| failure["attempt"].as_u64().unwrap()).collect();
    assert_eq!(attempts, Vec::from_iter(3..=12));
    assert!(recorded(&failed, "message").iter().all(|message| (1000..=1024).contains(&message.len())));
}
