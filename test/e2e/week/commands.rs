//! The commands of a working week, each with no rights but those that the manual names.

use sandbox::prelude::*;

use super::finish;
use crate::clusters::plain;
use crate::kueue::support::{gpu_job, wait_pending, workload_of};
use crate::plugin::shell::{Shell, assert_says};

in_both_modes!(an_update_changes_what_runs_and_nothing_that_is_charged, a_job_is_followed_cancelled_and_remembered);

const GROUP: &str = "workload.codeflare.dev";
const MEMBER: &str = "member";

fn resources(word: &str, gpus: u32) -> Value {
    let job = job("train", runs(&format!("echo {word}; sleep infinity")).gpus(gpus));
    json!({"apiVersion": "v1", "kind": "List", "items": [job, config_map("script").with("/data/word", word), volume_claim("data")]})
}

fn an_update_changes_what_runs_and_nothing_that_is_charged(s: &Scenario) {
    s.create_queue(8);
    let (admin, member) = (Shell::admin(s), Shell::member(s));
    for shell in [&admin, &member] {
        [("typo", 8), ("right", 8), ("later", 8), ("smaller", 4)]
            .iter()
            .for_each(|(word, gpus)| shell.write(word, resources(word, *gpus)));
    }
    let wrap =
        |file: &str| format!("kubectl appwrapper wrap -f ~/{file} --queue {} | kubectl apply -f -", names::QUEUE);
    let blocker = s.submit(gpu_job("blocker", 8));
    blocker.wait_running_pod();
    admin.ok(&wrap("typo"));
    let aw = s.appwrapper("train");
    let place = wait_pending(&aw);

    assert_says(&member.fails(1, "kubectl appwrapper update train -f ~/right"), &["may not create jobs.batch"]);
    s.grant(MEMBER, &["create"], "batch", "jobs");
    ["configmaps", "persistentvolumeclaims"].iter().for_each(|resource| s.grant(MEMBER, &["create"], "", resource));
    assert_says(&member.fails(1, "kubectl appwrapper update train -f ~/smaller"), &["is immutable", "rerun -f"]);
    assert_says(&member.ok("kubectl appwrapper update train -f ~/right"), &["train is updated"]);
    assert_says(&member.ok("kubectl appwrapper update train -f ~/right"), &["train is unchanged"]);
    finish(s, &blocker);
    let (first, claim) = (aw.wait_running_pod(), s.get("PersistentVolumeClaim", "data"));
    assert_eq!((workload_of(&aw).uid(), &s.get("ConfigMap", "script")["data"]["word"]), (place.uid(), &json!("right")));

    // Kueue's own integration takes the quota of a running job whose containers change, before its pods have gone.
    let is_built_in = workload_of(&aw)["metadata"]["managedFields"].to_string().find("appwrapper-operator").is_none();
    if is_built_in {
        s.waive_promises();
    }
    admin.ok(&wrap("later"));
    assert!(aw.wait_replacement(&first)["spec"]["containers"][0]["command"].to_string().contains("echo later"));
    assert_eq!((aw.get().retries(), s.get("PersistentVolumeClaim", "data").uid()), (0, claim.uid()));
    match is_built_in {
        true => {
            s.wait_until("Kueue to replace the Workload", || aw.workloads().iter().any(|it| it.uid() != place.uid()))
        }
        false => assert_eq!(workload_of(&aw).uid(), place.uid()),
    }

    member.ok("kubectl appwrapper cancel train");
    aw.wait_failed();
    assert_says(&member.fails(1, "kubectl appwrapper update train -f ~/right"), &["has ended"]);
    s.grant(MEMBER, &["get"], "", "persistentvolumeclaims");
    member.ok("kubectl appwrapper rerun train -f ~/smaller");
    assert_eq!(
        s.appwrapper("train-r2").wait_running_pod()["spec"]["containers"][0]["resources"]["limits"][names::GPU],
        "4"
    );
    member.write("again", resources("again", 4).with("/items", json!(items(&resources("again", 4)["items"])[..2])));
    assert_says(&member.ok("kubectl appwrapper update train-r2 -f ~/again"), &["train-r2 is updated"]);
}

fn a_job_is_followed_cancelled_and_remembered(s: &Scenario) {
    s.create_queue(16);
    let member = Shell::developer(s);
    s.grant(MEMBER, &["list"], GROUP, "appwrapperrecords");
    member.write("job", job("train", runs("echo hello; sleep infinity").gpus(1)).ranks(11));
    member.ok(&format!(
        "kubectl appwrapper wrap -f ~/job --queue {} --time-limit 7d --label run=a | kubectl create -f -",
        names::QUEUE
    ));
    let aw = s.appwrapper("train");
    let pods = aw.wait_running_pods(11);

    assert_says(&member.ok("kubectl appwrapper list"), &["USER AGE LEFT", "11/11 11 0 member"]);
    assert_says(&member.ok("kubectl appwrapper list -o wide"), &["START END NODES", pods[0].node()]);
    member.wait_to_say(s, "kubectl appwrapper status train", "Time: 6d23h left");
    let ranks = member.ok("kubectl appwrapper logs train | cut -d- -f2");
    assert_eq!(ranks, (0..11).map(|rank| format!("{rank}\n")).collect::<String>());
    let tenth = pods.iter().find(|pod| pod.name().starts_with("train-10-")).unwrap().name();
    assert_eq!(member.ok("kubectl appwrapper logs train --rank 10"), format!("[{tenth}] hello\n"));
    assert_says(&member.asked_of_kubectl("exec train --rank 10 -- ls -l"), &[tenth, "-- ls -l"]);

    s.wait_until("it to have cost something", || {
        member.json("kubectl appwrapper report")["total"]["gpuSeconds"]["running"].as_f64() > Some(0.0)
    });
    member.ok("kubectl appwrapper cancel -l run=a");
    assert_eq!((aw.wait_failed().reason("Failed"), aw.get().retries()), ("Cancelled", 0));
    let before = member.json("kubectl appwrapper report --by user --since 7d");
    aw.delete();
    aw.wait_gone();
    assert_eq!(member.json("kubectl appwrapper report --by user --since 7d"), before);
    for (by, group) in [("user", MEMBER), ("queue", names::QUEUE), ("namespace", s.namespace())] {
        let report = format!("kubectl appwrapper report --by {by} --since 7d");
        assert_eq!(member.json(&report)["groups"], json!({group: before["total"]}));
        assert_says(&member.ok(&report), &[&format!("PRODUCTIVE {group} 0.0")]);
    }
    assert_says(
        &member.ok("kubectl appwrapper history train -l run=a"),
        &[&format!("train member {} Failed", names::QUEUE), "Cancelled on request"],
    );
}

#[test]
fn a_job_that_is_deleted_while_it_runs_has_a_record_that_its_team_cannot_change() {
    let s = plain();
    let (editor, aw) = (Shell::editor(&s), s.submit(endless("aw").setting("finished", "aw Succeeded elsewhere")));
    aw.wait_running_pod();
    aw.wait("to lose its false record of an end", |it| {
        !it["metadata"]["annotations"].to_string().contains("elsewhere")
    });
    aw.delete();
    aw.wait_gone();
    assert_eq!(editor.json("kubectl appwrapper history")["items"][0]["outcome"], "Deleted");
    for verb in ["create", "patch", "update", "delete"] {
        editor.fails(1, &format!("kubectl auth can-i {verb} appwrapperrecords"));
    }
}

#[test]
fn one_manifest_with_a_generated_name_runs_twice_at_once() {
    let s = plain();
    let manifest = appwrapper("", [job("train", runs_forever().with("/subdomain", "train")), service("train")]);
    let manifest = manifest.with("/metadata", json!({"generateName": "train-"}));
    for aw in [s.submit(manifest.clone()), s.submit(manifest)] {
        assert_eq!(aw.wait_running_pod()["spec"]["subdomain"], s.get("Service", aw.name()).name());
    }
}

#[test]
fn following_more_pods_than_files_may_be_open_says_so() {
    let s = plain();
    let (shell, aw) =
        (Shell::admin(&s), s.submit(appwrapper("aw", [job("aw", runs("echo hello; sleep infinity")).ranks(12)])));
    let pods = aw.wait_running_pods(12);
    let raised = shell.start("bash -c 'ulimit -Sn 40; exec kubectl-appwrapper logs -f aw'");
    let mut limited = shell.start("bash -c 'ulimit -n 40; exec kubectl-appwrapper logs -f aw'");
    s.wait_until("every pod to be followed", || raised.output().matches("hello").count() == 12);
    limited.wait_to_say(&s, "4 pods left out");

    pods.iter().for_each(|pod| s.kubelet().exit(pod, 0));
    assert_eq!((limited.exit_code(&s), limited.output().matches("hello").count()), (0, 12));
}
