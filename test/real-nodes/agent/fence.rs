//! Nodes that are cut off, and kubelets that die under ranks that live.

use sandbox::prelude::*;
use sandbox::ranks::{Folder, Launch, manifest, wait_leased};

use super::{cut_off, wait_record, wait_supervision};
use crate::cluster::{real, shell};

const WRITES: &str = "trap 'exit 1' TERM; until [ -e /shared/die-$APPWRAPPER_ATTEMPT-$JOB_COMPLETION_INDEX ]; do echo $APPWRAPPER_ATTEMPT >> /shared/writes; sleep 0.2; done; exit 1";

fn writer(s: &Scenario, ranks: u32) -> (Value, Folder) {
    let folder = Folder::new(s, "writer");
    (appwrapper("aw", [job("job", folder.mounted_in(runs(WRITES)).gpus(8)).ranks(ranks)]), folder)
}

/// The node comes back while the successor writes, and its kubelet removes the old pod.
fn assert_no_second_writer(s: &Scenario, aw: &AppWrapper, folder: &Folder, node: &str) {
    folder.wait_more(s, "writes", 2, 20);
    s.real_nodes().reconnect(node).unwrap();
    s.wait_for_object("Node", node, "to be ready", |node| node.is("Ready"));
    folder.wait_more(s, "writes", 2, 100);
    let (stored, late) = (aw.get(), folder.late_writes());
    let record = &stored["status"]["failures"][0];
    assert_eq!((late, stored.retries(), text(&record["disruption"]), text(&record["node"])), (0, 0, "NodeLost", node));
}

fn assert_a_cut_off_rank_is_fenced(launch: Launch) {
    let s = real(3);
    let (job, folder) = manifest(&s, launch, "train", "lines");
    let aw = s.submit(job);
    let pods = wait_leased(&aw);
    folder.wait_more(&s, "steps", 1, 2);
    cut_off(&s, pods[1].node());
    assert_eq!(wait_record(&aw, 0)["message"], "the pod's agent has fallen silent");
    assert_no_second_writer(&s, &aw, &folder, pods[1].node());
}

#[test]
#[ignore = "needs root"]
fn a_cut_off_rank_of_a_job_never_writes_after_its_successor() {
    assert_a_cut_off_rank_is_fenced(Launch::Job);
}

#[test]
#[ignore = "needs root"]
fn a_cut_off_rank_of_a_train_job_never_writes_after_its_successor() {
    assert_a_cut_off_rank_is_fenced(Launch::TrainJob);
}

#[test]
#[ignore = "needs root"]
fn a_cut_off_rank_of_a_pytorch_job_never_writes_after_its_successor() {
    assert_a_cut_off_rank_is_fenced(Launch::PyTorchJob);
}

#[test]
#[ignore = "needs root"]
fn a_rank_that_gives_up_on_a_cut_off_peer_gets_its_retry_back() {
    let s = real(3);
    let (job, folder) = writer(&s, 2);
    let aw = s.submit(job);
    let pods = wait_leased(&aw);
    cut_off(&s, pods[1].node());
    folder.write("die-1-0", "");
    aw.wait_event("RetryRefunded");
    assert_no_second_writer(&s, &aw, &folder, pods[1].node());
}

#[test]
#[ignore = "needs root"]
fn a_lone_pod_that_is_cut_off_is_succeeded_once_its_lease_has_run_out() {
    // Only the leader that heard the agent knows of its lease.
    let _calm = crate::CORES.write();
    let s = real(2);
    let (job, folder) = writer(&s, 1);
    let aw = s.submit(job);
    wait_supervision(&aw, "AgentsAnswer");
    folder.wait_more(&s, "writes", 1, 25);
    let pod = aw.wait_running_pod();
    cut_off(&s, pod.node());
    wait_record(&aw, 0);
    aw.wait("to tell of the lease", |found| found.reason("AwaitingFence") == "LeaseRunning");
    // The wait is longer than the patience of one.
    s.stays(200, "the old pod is kept", || s.find("Pod", pod.name()).is_some());
    assert_no_second_writer(&s, &aw, &folder, pod.node());
}

fn assert_waits_for_word_of_the_node(ranks: u32) {
    let s = real(ranks as usize + 1);
    let (job, folder) = writer(&s, ranks);
    let aw = s.submit(job.setting("agent", "off"));
    let pod = aw.wait_running_pods(ranks as usize).pop().unwrap();
    aw.wait_ready();
    cut_off(&s, pod.node());
    aw.wait("to wait for the pod", |found| found.reason("AwaitingFence") == "MayStillWrite");
    // Longer than the grace of a pod on a dead node.
    s.stays(70, "no successor starts", || aw.get()["status"]["attempt"]["number"] == 1);
    let said = shell(&s, "kubectl appwrapper status aw").split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(said.contains(&format!("nodes flag {} --dead", pod.node())), "{said}");

    s.real_nodes().cut_power(pod.node()).unwrap();
    shell(&s, &format!("kubectl appwrapper nodes flag {} --dead --reason 'switched off'", pod.node()));
    folder.wait_more(&s, "writes", 2, 5);
    assert_eq!((folder.late_writes(), aw.get().retries(), aw.get().is("AwaitingFence")), (0, 0, false));
}

#[test]
#[ignore = "needs root"]
fn a_gang_without_agents_waits_until_the_node_is_known_to_be_down() {
    assert_waits_for_word_of_the_node(2);
}

#[test]
#[ignore = "needs root"]
fn a_lone_pod_without_an_agent_waits_until_the_node_is_known_to_be_down() {
    assert_waits_for_word_of_the_node(1);
}

#[test]
#[ignore = "needs root"]
fn a_kubelet_that_is_killed_costs_no_reset_and_the_agent_stops_the_pod_in_its_place() {
    let s = real(3);
    let (job, folder) = manifest(&s, Launch::Job, "train", "lines");
    let aw = s.submit(job);
    let node = wait_leased(&aw)[1].node().to_owned();
    folder.wait_more(&s, "steps", 1, 2);
    let is_unreachable =
        |node: &Value| items(&node["spec"]["taints"]).iter().any(|it| text(&it["key"]).ends_with("/unreachable"));
    s.real_nodes().kill_kubelet(&node).unwrap();
    s.wait_for_object("Node", &node, "to be unreachable", is_unreachable);
    folder.wait_more(&s, "steps", 1, 60);
    assert_eq!((&aw.get()["status"]["failures"], folder.lines("thaws")), (&Value::Null, vec![]));

    shell(&s, "kubectl appwrapper restart train");
    folder.wait_more(&s, "writes", 2, 40);
    assert_eq!(folder.late_writes(), 0);
}
