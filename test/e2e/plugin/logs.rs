//! `logs`.

use sandbox::prelude::*;

use super::shell::{Shell, assert_says};
use crate::clusters::external_kueue;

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
fn the_log_of_the_pod_that_failed_first_outlasts_it_and_goes_with_the_appwrapper() {
    let s = external_kueue();
    let sh = Shell::editor(&s);
    let manifest = appwrapper("train", [job("train", runs_forever()).ranks(2)]).impatient();
    let aw = s.submit(manifest.setting("captureLogTail", "true").setting("retryLimit", "4"));
    let mut pods = aw.wait_running_pods(2);
    assert_says(&sh.fails(1, "kubectl appwrapper logs train -p"), &["no record of a failed attempt"]);
    let name = format!("train-log-{}-2", &aw.get().uid()[..8]);
    let foreign = s
        .create(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"attempt": "2"}}));
    for attempt in 1..=5 {
        s.kubelet().log(&pods[0], "a rank that is well");
        // Together, more than one read takes.
        (0..if attempt == 4 { 6 } else { 0 }).for_each(|_| s.kubelet().log(&pods[1], &"é".repeat(50_000)));
        s.kubelet().log(&pods[1], &format!("crash \u{1b}[1m{attempt}"));
        s.kubelet().exit(&pods[1], 1);
        if attempt < 5 {
            pods = aw.wait_new_pods(&pods, 2);
        }
    }
    aw.wait_failed();

    let third = sh.ok("kubectl appwrapper logs train --attempt 3");
    assert_eq!(third, format!("[{}] crash \\u{{1b}}[1m3\n", text(&aw.get()["status"]["failures"][2]["pod"])));
    let long = sh.ok("kubectl appwrapper logs train --attempt 4");
    assert!((64 << 10..65 << 10).contains(&long.len()) && long.ends_with("[1m4\n"), "{} bytes", long.len());
    assert_says(&sh.fails(1, "kubectl appwrapper logs train --attempt 1"), &["no log is kept of attempt 1"]);
    assert_says(&sh.fails(1, "kubectl appwrapper logs train --previous"), &["no log is kept of attempt 5"]);
    assert_says(text(&aw.wait_event("LogNotKept")["message"]), &["is somebody else's"]);
    assert_says(&Shell::member(&s).fails(1, "kubectl appwrapper logs train --attempt 3"), &["forbidden"]);
    aw.delete();
    s.wait_until("only the foreign ConfigMap to be left", || s.list("ConfigMap") == [foreign.clone()]);
}

#[test]
fn a_log_that_is_not_asked_for_or_cannot_be_read_holds_up_no_reset() {
    let s = external_kueue();
    let sh = Shell::editor(&s);
    for (name, capture, why) in [("off", "false", "--capture-log-tail"), ("lost", "true", "could not be read")] {
        let aw = s.submit(appwrapper(name, [job(name, runs_forever())]).impatient().setting("captureLogTail", capture));
        let pod = aw.wait_running_pod();
        if capture == "true" {
            s.kubelet().make_logs_unreadable(&pod);
        }
        s.kubelet().exit(&pod, 1);
        aw.wait_replacement(&pod);
        assert_says(&sh.fails(1, &format!("kubectl appwrapper logs {name} --previous")), &["exited 1", why]);
    }
    assert_eq!(s.list("ConfigMap").len(), 0);

    let held = appwrapper("held", [job("held", runs_forever())]).with("/spec/suspend", true);
    s.submit(held).wait_phase("Suspended");
    let said = sh.fails(1, "kubectl appwrapper logs held");
    assert!(said.contains("has no pod with a log") && !said.contains("--previous"), "{said}");
}
