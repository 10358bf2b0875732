//! `status` and `list`.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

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

    let lines = ["first default-queue Running 1/1 8 0 admin", "second default-queue Suspended 0/1 4 0 admin"];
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
    watch.wait_to_say(&s, "train - Resetting 0/1 0 1 admin");
    watch.wait_to_say(&s, "- exit 9");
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

#[test]
fn an_editor_learns_who_preempted_a_job_and_its_place_in_line() {
    let s = external_kueue();
    s.create(resource_flavor(s.namespace(), json!({})));
    let queue = cluster_queue(s.namespace(), &[(s.namespace(), 8)]);
    s.create_queue_from(queue.with("/spec/preemption/withinClusterQueue", "LowerPriority"));
    let class = json!({"apiVersion": names::KUEUE_API_VERSION, "kind": "WorkloadPriorityClass", "value": 100});
    s.create(class.with("/metadata/name", s.namespace()));
    let low = s.submit(queued("low", 8));
    low.wait_ready();
    s.submit(queued("urgent", 8).labelled("kueue.x-k8s.io/priority-class", s.namespace())).wait_ready();
    let sh = Shell::editor(&s);
    let said = sh.ok("kubectl appwrapper status low");
    let whom = format!("to AppWrapper {0}/urgent in ClusterQueue {0}, due to prioritization", s.namespace());
    assert_says(&said, &[&whom]);
    assert!(!said.contains("Could not read") && !said.contains("in line"), "{said}");

    let (api, right) = ("visibility.kueue.x-k8s.io", json!({"namespace": s.namespace(), "verb": "get"}));
    let right = right.with("/group", api).with("/resource", "localqueues").with("/subresource", "pendingworkloads");
    let review = json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview"});
    let review = review.with("/spec", json!({"user": "editor", "resourceAttributes": right}));
    assert_eq!(s.cluster().api().create(&review).unwrap()["status"]["allowed"], true);
    let path = format!("/apis/{api}/v1beta2/namespaces/{}/localqueues/default-queue/pendingworkloads", s.namespace());
    let own = json!({"metadata": {"name": low.workloads()[0].name()}, "positionInClusterQueue": 2});
    let said = run_with_answer(&s, "kubectl appwrapper status low", &path, &json!({"items": [own]}));
    assert_says(&said, &["default-queue, number 3 in line"]);
}

/// The sandbox's Kueue has no visibility server, so this answers one path itself and passes other reads on.
fn run_with_answer(s: &Scenario, command: &str, path: &str, answer: &Value) -> String {
    let (listener, sh) = (TcpListener::bind("127.0.0.1:0").unwrap(), Shell::offline());
    listener.set_nonblocking(true).unwrap();
    sh.ok(&format!(
        "kubectl config set-cluster c --server http://{}; kubectl config set-context c --cluster c --namespace {}
         kubectl config use-context c",
        listener.local_addr().unwrap(),
        s.namespace()
    ));
    let started = sh.start(command);
    s.wait_for("the report", || {
        while let Ok((mut stream, _)) = listener.accept() {
            let head =
                Vec::from_iter(BufReader::new(&stream).lines().map_while(Result::ok).take_while(|it| !it.is_empty()));
            let Some(asked) = head.first().and_then(|line| line.split(' ').nth(1)) else { continue };
            let body =
                if asked == path { answer.clone() } else { s.cluster().api().request("GET", asked, None).unwrap() };
            write!(stream, "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{body}").unwrap();
        }
        Some(started.output()).filter(|said| !said.is_empty())
    })
}

#[test]
fn a_job_that_has_used_up_its_time_says_so() {
    for s in [external_kueue(), crate::clusters::built_in_kueue()] {
        s.create_queue(8);
        s.submit(queued("slow", 1).labelled("kueue.x-k8s.io/max-exec-time-seconds", "2"));
        let (sh, why) = (Shell::editor(&s), "Kueue stopped it for good: it has used up its time limit of 2s.");
        assert_says(&sh.fails(3, "kubectl appwrapper wait slow --timeout 2m"), &[&format!("Stopped {why}")]);
        assert_says(&sh.ok("kubectl appwrapper status slow"), &["Stopped slow", why, "rerun slow"]);
        assert_says(
            &sh.ok("kubectl appwrapper list"),
            &["slow default-queue Stopped 0/1 1 0 admin", "- MaximumExecutionTime"],
        );
        assert_eq!(sh.json("kubectl appwrapper list")["items"][0]["phase"], "Suspended");
        sh.ok("kubectl appwrapper rerun slow");
        s.appwrapper("slow-r2").wait_event("Started");
    }
}
