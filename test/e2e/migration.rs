//! Moving workloads off a node whose GPUs are labelled EVICT.

use sandbox::prelude::*;

use crate::clusters::plain;

fn gpu_job(pods: u32) -> Value {
    appwrapper("aw", [job("job", runs_forever().gpus(8)).ranks(pods)])
}

#[test]
fn the_whole_job_moves_and_no_retry_is_charged() {
    let s = plain();
    s.add_node(node(&s.node(3), 8));
    let aw = s.submit(gpu_job(2));
    let first = aw.wait_running_pods(2);
    s.set_gpu_health(first[0].node(), "EVICT");

    let second = aw.wait_new_pods(&first, 2);
    assert!(second.iter().all(|pod| pod.node() != first[0].node()));
    let reset = aw.history().into_iter().find(|version| version.phase() == "Resetting").unwrap();
    assert_eq!(reset.reason("Unhealthy"), "AutopilotNoExecute");
    assert!(text(&aw.wait_event("Unhealthy")["message"]).starts_with("AutopilotNoExecute: "));

    second.iter().for_each(|pod| s.kubelet().exit(pod, 0));
    assert_eq!(aw.wait_phase("Succeeded").retries(), 0);
}

#[test]
fn only_workloads_that_use_the_gpus_of_that_node_move() {
    let s = plain();
    let on_node = |name: &str, number, gpus| {
        let spec = runs_forever().gpus(gpus).with("/nodeSelector/kubernetes.io~1hostname", s.node(number));
        let aw = s.submit(appwrapper(name, [job(name, spec)]));
        aw.wait_running_pod();
        aw
    };
    let (affected, cpu_only, elsewhere) = (on_node("affected", 1, 1), on_node("cpu", 1, 0), on_node("elsewhere", 2, 1));
    s.set_gpu_health(&s.node(2), "TESTING");
    s.set_gpu_health(&s.node(1), "EVICT");

    affected.wait("to lose its pod", |aw| !aw.is("PodsReady"));
    cpu_only.stays_in("Running", 2);
    assert_eq!([cpu_only.phases(), elsewhere.phases()], [["Resuming", "Running"]; 2]);
}

#[test]
fn a_job_that_must_not_run_twice_fails_instead() {
    let s = plain();
    let aw = s.submit(gpu_job(1).setting("retryLimit", "0"));
    s.set_gpu_health(aw.wait_running_pod().node(), "EVICT");
    assert_eq!(aw.wait_failed().reason("Unhealthy"), "AutopilotNoExecute");
}

#[test]
fn a_migration_goes_on_when_the_label_is_overwritten() {
    let s = plain();
    let aw = s.submit(gpu_job(1));
    let pod = aw.wait_running_pod();
    s.kubelet().refuse_to_die(&pod);
    s.set_gpu_health(pod.node(), "EVICT");
    aw.wait_phase("Resetting");
    s.set_gpu_health(pod.node(), "PASS");
    aw.stays_in("Resetting", 2);
    s.kubelet().let_die(&pod);
    aw.wait_replacement(&pod);
    assert_eq!(aw.get().retries(), 0);
}
