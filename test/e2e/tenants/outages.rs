//! What the cluster fails to do is not the job's fault.

use super::*;
use crate::clusters::{options, plain};
use crate::faults::exclusive::{exclusive, side_by_side};
use crate::recovery::on_node;
use crate::recovery::own_fleet::OwnFleet;

#[test]
fn jobs_that_start_through_an_outage_are_charged_nothing() {
    let cluster = Cluster::private(options().without_leader_election());
    let s = Scenario::new(&cluster);
    s.kubelet().hold_pending(s.namespace(), "ContainerCreating", "");
    let start = |number| {
        let aw = endless(&format!("aw-{number}")).setting("retryLimit", "0");
        s.submit(aw.setting("admissionGracePeriodDuration", "30s").setting("warmupGracePeriodDuration", "30s"))
    };
    let jobs = Vec::from_iter((0..20).map(start));
    cluster.stop_api_server();
    let replica = cluster.operator().replica();
    s.stays(35, "the operator lives", || replica.exit_status().is_none());
    cluster.start_api_server().unwrap();
    // Once it answers again, the operator has had its chance to judge.
    s.wait_until("admission", || s.try_create(endless("later")).is_ok());
    s.appwrapper("later").wait_phase("Running");
    s.kubelet().release_pending(s.namespace());
    for aw in jobs {
        aw.wait_ready();
        // The outage can cut `Resuming` out of its history, or hide a reset.
        let phases = aw.phases();
        assert!(phases == ["Resuming", "Running"] || phases == ["Running"], "{phases:?}");
        let status = &aw.get()["status"];
        assert!(status["attempt"]["number"] == 1 && status["failures"].is_null(), "{status}");
    }
}

#[test]
fn nothing_is_charged_or_created_in_a_namespace_that_is_being_deleted() {
    let s = plain();
    let jobs = Vec::from_iter((0..5).map(|number| s.submit(endless(&format!("aw-{number}")).impatient())));
    jobs.iter().for_each(|aw| drop(aw.wait_ready()));
    let earlier = s.operator_writes().len();
    s.delete("Namespace", s.namespace());
    jobs.iter().for_each(AppWrapper::wait_gone);
    assert!(s.history("AppWrapper").iter().all(|version| version["status"]["failures"].is_null()));
    let creates = s.operator_writes().split_off(earlier).into_iter().filter(|write| write.verb == "create");
    assert_eq!(creates.filter(|create| create.resource == "jobs").count(), 0);
}

#[test]
fn a_watch_that_loses_its_rights_goes_stale_and_reads_go_live() {
    let (_turn, s) = exclusive();
    let (proxy, replica) = (s.cluster().proxy(), s.cluster().operator().replica());
    let aw = s.submit(endless("aw"));
    let pod = aw.wait_running_pod();
    let reports = |stale: u8, readiness: u16| {
        let metrics = replica.get(replica.ports.metrics, "/metrics").unwrap().1;
        metrics.contains(&format!("appwrapper_stale_watches{{kind=\"Pod\"}} {stale}"))
            && replica.get(replica.ports.health, "/readyz").unwrap().0 == readiness
    };
    let revoked = ["watch", "list"]
        .map(|verb| proxy.inject(Requests::verb(verb).to("pods").in_namespace(""), Fault::Refuse(403)));
    proxy.cut_watches("pods");
    s.wait_until("the watch to be stale", || reports(1, 503));
    s.kubelet().exit(&pod, 0);
    aw.wait_phase("Succeeded");
    drop(revoked);
    s.wait_until("the watch to be back", || reports(0, 200));
}

#[test]
fn a_refusal_is_not_absence() {
    let (_turn, s) = side_by_side();
    let _unseen = s.delay_events("services", Duration::MAX);
    let lost = s.inject(Requests::verb("create").to("services"), Fault::DropReply);
    let starting = s.inject(Requests::verb("get"), Fault::Refuse(403));
    let aw = s.submit(appwrapper("aw", [service("peers"), job("aw", runs_forever())]));
    s.wait_until("a reply to be lost", || lost.hits() > 0);
    aw.set_suspend(true);
    s.stays(3, "it does not think its Service gone", || aw.get().phase() != "Suspended");
    assert!(starting.hits() > 0);
    drop(starting);
    aw.wait_phase("Suspended");
    assert_eq!(s.find("Service", "peers"), None);
}

#[test]
fn one_node_whose_flag_flaps_is_no_flood() {
    let fleet = OwnFleet::new(json!({}));
    let s = &fleet.scenario;
    (3..=10).for_each(|number| drop(s.add_node(node(&s.node(number), 8))));
    let aw = s.submit(appwrapper("aw", [job("aw", on_node(runs_forever().gpus(8), &s.node(1)))]));
    aw.wait_running_pod();
    let mut verdicts = ["EVICT", "PASS"].into_iter().cycle();
    verdicts.by_ref().take(10).for_each(|verdict| s.set_gpu_health(&s.node(2), verdict));
    s.set_gpu_health(&s.node(1), "EVICT");
    let mut flips = 0;
    s.wait_until("the job to move while the other node flaps", || {
        s.set_gpu_health(&s.node(2), verdicts.next().unwrap());
        flips += 1;
        aw.get()["status"]["disruptionCount"] == 1
    });
    assert!(flips < 100, "it moved only after {flips} flips");
}
