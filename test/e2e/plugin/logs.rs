//! `logs`.

use sandbox::prelude::*;

use super::shell::{Shell, assert_says};
use crate::clusters::{external_kueue, plain};

#[test]
fn following_prints_each_line_of_each_attempt_once() {
    let s = external_kueue();
    let aw = s.submit(appwrapper("train", [job("train", runs_forever()).ranks(2)]).impatient());
    let first = aw.wait_running_pods(2);
    assert_says(&Shell::member(&s).fails(1, "kubectl appwrapper logs train"), &["pods is forbidden"]);

    let sh = Shell::developer(&s);
    let mut following = sh.start("kubectl appwrapper logs train -f");
    let mut expected = Vec::new();
    let mut say = |pods: &[Value]| {
        for pod in pods {
            s.kubelet().log(pod, "  step \u{1b}[1m1");
            following.wait_to_say(&s, pod.name());
            expected.push(format!("[{}]   step \\u{{1b}}[1m1", pod.name()));
        }
    };
    say(&first);
    let so_far = sh.ok("kubectl appwrapper logs train");
    s.kubelet().exit(&first[0], 1);
    let second = aw.wait_new_pods(&first, 2);
    say(&second);
    second.iter().for_each(|pod| s.kubelet().exit(pod, 0));

    assert_eq!(following.exit_code(&s), 0);
    assert_eq!(Vec::from_iter(so_far.lines()), expected[..2]);
    assert_eq!(Vec::from_iter(following.output().lines().filter(|line| line.starts_with('['))), expected);
    assert_says(&following.output(), &["--- attempt 2"]);
}

#[test]
fn the_logs_of_the_last_attempts_outlast_their_pods_and_go_with_the_appwrapper() {
    let s = external_kueue();
    let sh = Shell::editor(&s);
    let aw =
        s.submit(appwrapper("train", [job("train", runs_forever()).ranks(2)]).impatient().setting("retryLimit", "4"));
    let mut pods = aw.wait_running_pods(2);
    assert_says(&sh.fails(1, "kubectl appwrapper logs train -p"), &["no record of a failed attempt"]);
    let mut third = String::new();
    for attempt in 1..=5 {
        s.kubelet().log(&pods[0], "a rank that is well");
        // Together, more than one read takes.
        (0..if attempt == 4 { 6 } else { 0 }).for_each(|_| s.kubelet().log(&pods[1], &"é".repeat(50_000)));
        s.kubelet().log(&pods[1], &format!("secret \u{1b}[1m{attempt}"));
        s.kubelet().exit(&pods[1], 1);
        if attempt == 3 {
            third = format!("[{}] a rank that is well\n[{}] secret \\u{{1b}}[1m3\n", pods[0].name(), pods[1].name());
        }
        if attempt < 5 {
            pods = aw.wait_new_pods(&pods, 2);
        }
    }
    assert!(!aw.wait_failed().to_string().contains("secret"));

    assert_eq!(sh.ok("kubectl appwrapper logs train --attempt 3"), third);
    let long = sh.ok("kubectl appwrapper logs train --attempt 4");
    assert!((64 << 10..65 << 10).contains(&long.len()) && long.ends_with("[1m4\n"), "{} bytes", long.len());
    assert_says(&sh.ok("kubectl appwrapper status train"), &["in attempt 5 secret \\u{1b}[1m5"]);
    s.wait_until("the oldest to go", || s.list("AppWrapperLog").len() == 3);
    assert_says(&sh.fails(1, "kubectl appwrapper logs train --attempt 2"), &["no log is kept of attempt 2"]);

    s.grant("member", &["get", "list"], "", "configmaps");
    let member = Shell::member(&s);
    assert_says(&member.fails(1, "kubectl appwrapper logs train --previous"), &["forbidden"]);
    assert!(
        !member.ok("kubectl appwrapper status train; kubectl get appwrappers,configmaps -o yaml").contains("secret")
    );
    aw.delete();
    s.wait_until("the logs to go", || s.list("AppWrapperLog").is_empty());
}

#[test]
fn a_suspension_keeps_the_log_and_one_that_an_earlier_release_kept_still_opens() {
    let s = external_kueue();
    let (sh, aw) = (Shell::editor(&s), s.submit(appwrapper("aw", [job("job", runs("echo step 7; sleep infinity"))])));
    let pod = aw.wait_running_pod();
    aw.set_suspend(true);
    let stopped = aw.wait_phase("Suspended");
    assert_eq!(sh.ok("kubectl appwrapper logs aw --previous"), format!("[{}] step 7\n", pod.name()));

    s.delete("AppWrapperLog", s.list("AppWrapperLog")[0].name());
    let owner = json!({"apiVersion": stopped["apiVersion"], "kind": "AppWrapper", "name": "aw", "uid": stopped.uid()});
    let older = config_map(&format!("aw-log-{}-1", &stopped.uid()[..8])).with("/metadata/ownerReferences/-", owner);
    s.create(older.with("/data", json!({"attempt": "1", "pod": "old", "container": "main", "log": "step 3\n"})));
    assert_eq!(sh.ok("kubectl appwrapper logs aw --previous"), "[old] step 3\n");
}

#[test]
fn a_kubelet_that_stalls_or_fails_on_the_longer_end_of_a_log_leaves_the_shorter_one() {
    for fault in [Fault::Delay(Duration::from_secs(600)), Fault::Refuse(500)] {
        let s = plain();
        let aw = s.submit(appwrapper("aw", [job("job", runs_forever()).fails_at_once()]).setting("retryLimit", "0"));
        let pod = aw.wait_running_pod();
        (1..=3000).for_each(|step| s.kubelet().log(&pod, &format!("step {step}")));
        let longer_reads = s.inject(Requests::all().to("pods/log").after(1), fault);
        s.kubelet().exit(&pod, 1);
        aw.wait_failed();
        let kept = Shell::editor(&s).ok("kubectl appwrapper logs aw --previous");
        assert!(longer_reads.hits() > 0 && kept.ends_with("] step 3000\n"), "{kept}");
        assert_eq!(kept.lines().count(), 1024);
    }
}

#[test]
fn a_log_that_is_not_wanted_or_cannot_be_read_holds_up_no_reset() {
    let s = external_kueue();
    let sh = Shell::editor(&s);
    for (name, keep, why) in [("off", "false", "keepLogs is off"), ("lost", "true", "could not be read")] {
        let aw = s.submit(appwrapper(name, [job(name, runs_forever())]).impatient().setting("keepLogs", keep));
        let pod = aw.wait_running_pod();
        if keep == "true" {
            s.kubelet().make_logs_unreadable(&pod);
        }
        s.kubelet().exit(&pod, 1);
        aw.wait_replacement(&pod);
        assert_says(&sh.fails(1, &format!("kubectl appwrapper logs {name} --previous")), &["exited 1", why]);
    }
    s.appwrapper("lost").wait_event("LogNotKept");
    assert_eq!(s.list("AppWrapperLog").len(), 0);

    let held = appwrapper("held", [job("held", runs_forever())]).with("/spec/suspend", true);
    s.submit(held).wait_phase("Suspended");
    let said = sh.fails(1, "kubectl appwrapper logs held");
    assert!(said.contains("has no pod with a log") && !said.contains("--previous"), "{said}");
}
