//! `status` and `list`.

use sandbox::prelude::*;

use super::shell::{Shell, assert_says};
use crate::clusters::external_kueue;

fn queued(name: &str, gpus: u32) -> Value {
    appwrapper(name, [job(name, runs_forever().gpus(gpus))]).queued()
}

#[test]
fn a_waiting_job_says_what_it_is_short_of() {
    let s = external_kueue();
    s.create_queue(8);
    let pod = s.submit(queued("first", 8)).wait_running_pod();
    let second = s.submit(queued("second", 4));
    second.wait_workload("to be refused quota", |workload| workload.message("QuotaReserved").contains("more needed"));
    second.wait_phase("Suspended");

    let (admin, member) = (Shell::admin(&s), Shell::member(&s));
    let why = format!("It is short of 4 nvidia.com/gpu (flavor {}) in queue default-queue.", s.namespace());
    for sh in [&admin, &member] {
        assert_says(&sh.ok("kubectl appwrapper status second"), &["Suspended second", &why, "once Kueue admits it"]);
    }
    let running = admin.ok("kubectl appwrapper status aw/first");
    assert_says(&running, &["Its pods are ready", &format!("{} Running", pod.name()), "3 of 3 retries"]);
    assert!(!running.contains("Could not read"), "{running}");
    assert_says(
        &member.ok("kubectl appwrapper status first"),
        &["Job first (1 pod): created", "Could not read", "pods (forbidden)"],
    );

    let lines = ["first default-queue Running 1/1 8 0 -", "second default-queue Suspended 0/1 4 0 -"];
    assert_says(&admin.ok("kubectl appwrapper list"), &lines);
    assert_says(&admin.ok("kubectl appwrapper list -A -n default"), &[&format!("{} {}", s.namespace(), lines[0])]);
    let partial = member.run("kubectl appwrapper list");
    assert_says(
        &(partial.stdout + &partial.stderr),
        &["first default-queue Running ?/1", "Could not read pods (forbidden)"],
    );
    assert_says(&member.fails(1, "kubectl appwrapper list -A"), &["forbidden"]);
    second.patch(json!({}).labelled("sweep", "a"));
    let selected = member.json("kubectl appwrapper list -l 'sweep in (a, b)'");
    assert_eq!(Vec::from_iter(items(&selected["items"]).iter().map(|item| &item["name"])), ["second"]);
}

#[test]
fn a_pending_admission_check_is_quoted() {
    let s = external_kueue();
    let check = s.unique("check");
    s.create(object(
        names::KUEUE_API_VERSION,
        "AdmissionCheck",
        &check,
        json!({"controllerName": "sandbox.test/check"}),
    ));
    let now = "2025-01-01T00:00:00Z";
    let active =
        json!({"type": "Active", "status": "True", "reason": "Active", "message": "", "lastTransitionTime": now});
    s.patch_status("AdmissionCheck", &check, json!({"conditions": [active]}));
    s.create(resource_flavor(s.namespace(), json!({})));
    let queue = cluster_queue(s.namespace(), &[(s.namespace(), 8)]);
    s.create_queue_from(queue.with("/spec/admissionChecksStrategy/admissionChecks/-", json!({"name": check})));
    let aw = s.submit(queued("gang", 8));
    let workload = aw.wait_workload("to have quota", |found| {
        found.is("QuotaReserved") && found["status"]["admissionChecks"].is_array()
    });
    let pending =
        json!({"name": check, "state": "Pending", "message": "1 of 2 nodes are up", "lastTransitionTime": now});
    s.patch_status("Workload", workload.name(), json!({"admissionChecks": [pending]}));
    aw.wait_phase("Suspended");
    assert_says(
        &Shell::member(&s).ok("kubectl appwrapper status gang"),
        &[&format!("{check} is Pending: 1 of 2 nodes are up.")],
    );
}

#[test]
fn a_failure_is_told_with_what_follows_it() {
    let s = external_kueue();
    let (admin, member) = (Shell::admin(&s), Shell::member(&s));
    let tolerant = job("train", runs_forever()).with("/spec/backoffLimit", 5);
    let aw = appwrapper("train", [tolerant])
        .setting("failureGracePeriodDuration", "2h")
        .setting("retryPausePeriodDuration", "5h");
    let aw = s.submit(aw);
    let pod = aw.wait_running_pod();
    let watch = admin.start("kubectl appwrapper list --watch");
    watch.wait_to_say(&s, "train - Running 1/1");
    s.kubelet().exit_container(&pod, "main", 9, "loss is \u{1b}[2JNaN");
    aw.wait("to be unhealthy", |found| found.is("Unhealthy"));
    let why = format!("Pod {} on node {}, container main, exited 9: loss is \\u{{1b}}[2JNaN.", pod.name(), pod.node());
    let page = admin.ok("kubectl appwrapper status train");
    assert_says(&page, &[&why, "it is reset and tried again", "Failed (exit 9)"]);
    assert!(!page.contains('\u{1b}'), "{page:?}");
    let time = |time: &Value| text(time).parse::<chrono::DateTime<chrono::Utc>>().unwrap();
    let hours_after_the_fault = |report: Value| {
        (time(&report["next"]["at"]) - time(&aw.get().condition("Unhealthy")["lastTransitionTime"])).as_seconds_f64()
            / 3600.0
    };
    assert_eq!(hours_after_the_fault(admin.json("kubectl appwrapper status train")), 2.0);

    aw.set("failureGracePeriodDuration", "0s");
    aw.wait_phase("Resetting");
    assert_says(
        &member.ok("kubectl appwrapper status train"),
        &[&why, "attempt 2 starts", "2 of 3 retries", "ago Workload"],
    );
    assert_eq!(hours_after_the_fault(member.json("kubectl appwrapper status train")), 5.0);
    watch.wait_to_say(&s, "train - Resetting 0/1 0 1 exit 9");
    aw.delete();
    watch.wait_to_say(&s, "train - Deleted");
}

#[test]
fn it_shows_progress_the_stage_and_what_is_kept() {
    let s = crate::clusters::plain();
    let set = job_set("set", [(1, job("load", runs_forever())), (1, job("train", runs_forever()))]);
    let set = set.with("/spec/replicatedJobs/1/dependsOn/-", json!({"name": "load", "status": "Complete"}));
    let aw = s.submit(appwrapper("aw", [volume_claim("data"), sweep("trials", 1, 3, runs_forever()), set]));
    s.kubelet().exit(&aw.wait_running_pods(2)[1], 0);
    s.wait_for_object("Job", "trials", "to count it", |job| job["status"]["succeeded"] == 1);
    let said = Shell::admin(&s).ok("kubectl appwrapper status aw");
    assert_says(&said, &["data: created, kept until the AppWrapper is deleted", "1 of 3 done", "stage: load"]);
}
