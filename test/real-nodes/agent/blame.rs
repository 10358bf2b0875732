//! The rank that crashes, and the rank that hangs.

use sandbox::prelude::*;
use sandbox::ranks::{Launch, manifest, place_of_hang, wait_leased};

use super::wait_record;
use crate::cluster::{real, shell};

fn assert_names(record: &Value, rank: u32, pod: &Value) {
    let named = (&record["rank"], text(&record["pod"]), text(&record["node"]), text(&record["cause"]));
    assert_eq!(named, (&json!(rank), pod.name(), pod.node(), "Workload"), "{record}");
}

/// The other rank of the guilty pod takes 5 s to save, so the innocent pod ends first.
fn assert_a_crash_and_a_hang_are_named(launch: Launch) {
    let s = real(2);
    let (job, folder) = manifest(&s, launch, "train", "chatter");
    let aw = s.submit(job.setting("progressPattern", r"^step \d+").setting("retryPausePeriodDuration", "0s"));
    let pods = wait_leased(&aw);
    folder.wait_more(&s, "steps", 1, 2);
    folder.write("fault-1-3", "raise");
    assert_names(&wait_record(&aw, 0), 3, &pods[1]);
    folder.wait_more(&s, "steps", 2, 2);
    let said = shell(&s, "kubectl appwrapper status train");
    assert!(said.contains("ank 3 in pod") && said.contains("ValueError: the batch is torn"), "{said}");

    let pods = wait_leased(&aw);
    aw.set("progressTimeoutDuration", "15s");
    folder.write("fault-2-2", "hang");
    let record = wait_record(&aw, 1);
    assert_names(&record, 2, &pods[1]);
    let expected =
        format!("rank 2 stood at {}, inside Condition.wait, with 3 ranks waiting at faults.py", place_of_hang());
    assert!(text(&record["message"]).contains(&expected), "{record}");
}

#[test]
#[ignore = "needs root"]
fn a_job_names_the_rank_that_crashes_or_hangs() {
    assert_a_crash_and_a_hang_are_named(Launch::Job);
}

#[test]
#[ignore = "needs root"]
fn a_train_job_names_the_rank_that_crashes_or_hangs() {
    assert_a_crash_and_a_hang_are_named(Launch::TrainJob);
}

#[test]
#[ignore = "needs root"]
fn a_pytorch_job_names_the_rank_that_crashes_or_hangs() {
    assert_a_crash_and_a_hang_are_named(Launch::PyTorchJob);
}

#[test]
#[ignore = "needs root"]
fn a_bar_that_redraws_one_line_is_no_hang_and_a_rank_that_is_killed_is_named() {
    let s = real(2);
    let (job, folder) = manifest(&s, Launch::Job, "train", "bar");
    let aw = s.submit(job);
    let pods = wait_leased(&aw);
    folder.wait_more(&s, "steps", 1, 2);
    aw.set("progressTimeoutDuration", "10s");
    folder.wait_more(&s, "steps", 1, 60);
    assert_eq!(aw.get()["status"]["failures"], Value::Null);
    folder.write("fault-1-2", "kill");
    assert_names(&wait_record(&aw, 0), 2, &pods[1]);
}

#[test]
#[ignore = "needs root"]
fn output_through_the_first_process_is_progress_and_a_shell_that_hangs_is_placed() {
    let s = real(1);
    let script = "for step in $(seq 25); do echo $step >/proc/1/fd/1; sleep 1; done; exec sleep 9999";
    let aw = s.submit(appwrapper("aw", [job("job", runs(script))]).setting("progressTimeoutDuration", "8s"));
    let record = wait_record(&aw, 0);
    assert!(text(&record["message"]).contains("stood at sleep") && record["nodeIsBlameless"] == true, "{record}");
    aw.wait("to be torn down", |found| !found.is("ResourcesDeployed"));
    assert!(shell(&s, "kubectl appwrapper logs aw --previous").contains("] 25\n"));
}
