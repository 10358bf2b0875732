//! Restarts in place and spares, with agents that only pretend to run a program. An attempt is stable after a second.

use sandbox::agent;
use sandbox::prelude::*;

use crate::clusters::{kueue_mode, options};
use crate::kueue::support::workload_of;
use crate::kueue::topology::{RACK, create_racks, placed};
use crate::stand_ins::Gang;

/// A start that did not wait for every rank would fall into this.
const TIME_TO_STOP: Duration = Duration::from_millis(700);

struct Run<'a> {
    s: &'a Scenario,
    aw: AppWrapper<'a>,
    gang: Gang,
}

fn gang_job(s: &Scenario) -> Value {
    job("job", agent::with_account(s.cluster(), s.namespace(), runs_forever().gpus(8)).unwrap()).ranks(2)
}

fn is_spare(pod: &Value) -> bool {
    pod.name().starts_with("spares-")
}

impl<'a> Run<'a> {
    fn submit(s: &'a Scenario, appwrapper: Value) -> Self {
        let aw = s.submit(appwrapper.setting("restartInPlace", "true").setting("stableRunDuration", "1s"));
        Self { s, aw, gang: Gang::default() }
    }

    fn attend(&mut self) {
        self.gang.attend(self.s.cluster(), &self.aw.pods(), TIME_TO_STOP).unwrap();
    }

    /// Returns the ranks' pods, once a fault would be mended in place.
    #[track_caller]
    fn wait_stable(&mut self, attempt: i64) -> Vec<Value> {
        self.s.wait_until(&format!("attempt {attempt} to be stable"), || {
            self.attend();
            let found = self.aw.get();
            let from = text(&found["status"]["attempt"]["restartableFrom"]).parse::<chrono::DateTime<chrono::Utc>>();
            let is_leased = found["status"]["attempt"]["supervision"]["acceptedUpTo"].is_string();
            self.gang.started(attempt, 2).is_some() && is_leased && from.is_ok_and(|from| from < chrono::Utc::now())
        });
        self.aw.running_pods().into_iter().filter(|pod| !is_spare(pod)).collect()
    }

    fn crash(&self, pod: &Value) {
        self.s.wait_until("its agent to hold a crash", || self.gang.crash(pod));
    }

    fn wait_spare(&self) -> Value {
        self.s.wait_for("a spare to run", || self.aw.running_pods().into_iter().find(is_spare))
    }

    fn remedies(&self) -> Value {
        items(&self.aw.get()["status"]["failures"]).iter().map(|it| it["remedy"].clone()).collect()
    }
}

fn uids(pods: &[Value]) -> Vec<&str> {
    pods.iter().map(Object::uid).collect()
}

fn a_spare_takes_the_place_of_a_bad_node(s: &Scenario) {
    s.create_queue(24);
    let manifest = appwrapper("aw", [gang_job(s)]).queued().setting("spares", "1");
    let mut run = Run::submit(s, manifest);
    let (first, spare) = (run.wait_stable(1), run.wait_spare());
    let admission = workload_of(&run.aw)["status"]["admission"].take();
    let charged = items(&admission["podSetAssignments"]).iter().map(|it| text(&it["resourceUsage"][names::GPU]));
    assert_eq!(Vec::from_iter(charged), ["16", "8"]);

    run.crash(&first[1]);
    assert_eq!((uids(&run.wait_stable(2)), run.wait_spare().uid()), (uids(&first), spare.uid()));

    // A fourth node is empty, and lacks the image.
    s.set_gpu_health(first[1].node(), "EVICT");
    let second = run.wait_stable(3);
    assert_eq!((second[0].uid(), second[1].node()), (first[0].uid(), spare.node()));

    // No node is left for a third spare.
    let refill = run.wait_spare();
    s.set_gpu_health(second[0].node(), "EVICT");
    let third = run.wait_stable(4);
    assert_eq!((third[0].node(), third[1].uid()), (refill.node(), second[1].uid()));
    s.wait_until("a spare to find no room", || {
        run.aw.pods().iter().any(|it| it.reason("PodScheduled") == "Unschedulable")
    });
    assert_eq!(workload_of(&run.aw)["status"]["admission"], admission);

    third.iter().for_each(|pod| s.kubelet().exit(pod, 0));
    // The flag has refunded the crash on that node.
    assert_eq!(run.aw.wait_phase("Succeeded").retries(), 0);
    assert_eq!(run.remedies(), json!(["RestartInPlace", "ReplacePod", "ReplacePod"]));
    assert!(!run.aw.pods().iter().any(is_spare));
}

fn a_pinned_gang_restarts_in_place_and_is_placed_anew_for_a_bad_host(s: &Scenario) {
    let racks = s.unique("racks");
    create_racks(s, &racks);
    for number in 8..=9 {
        s.add_node(node(&s.node(number), 8).labelled(RACK, "third").labelled("example.com/site", &racks));
    }
    let manifest = appwrapper("aw", [placed(gang_job(s), "required-topology", RACK)]);
    let mut run = Run::submit(s, manifest.labelled(names::QUEUE_LABEL, &racks));
    let first = run.wait_stable(1);
    run.crash(&first[1]);
    assert_eq!(uids(&run.wait_stable(2)), uids(&first));

    s.set_gpu_health(first[1].node(), "EVICT");
    let moved = run.wait_stable(3);
    assert!(moved.iter().all(|pod| pod.node() != first[1].node()));
    assert_eq!(run.remedies(), json!(["RestartInPlace", "Reset"]));
}

fn under(kueue: KueueOptions, mode: &str) {
    let cluster = Cluster::private(
        agent::offered(options()).kueue(kueue.waiting_for_pods()).config(kueue_mode(mode)).without_leader_election(),
    );
    a_spare_takes_the_place_of_a_bad_node(&Scenario::with_nodes(&cluster, 4));
    a_pinned_gang_restarts_in_place_and_is_placed_anew_for_a_bad_host(&Scenario::new(&cluster));
}

#[test]
fn each_rung_is_taken_under_our_job_side() {
    under(KueueOptions::external(), "external");
}

#[test]
fn each_rung_is_taken_under_kueues_job_side() {
    under(KueueOptions::built_in(), "builtin");
}

/// The crash sweep for a restart in place. Returns whether the restart came to that write.
fn is_struck(s: &Scenario, is_flag: bool, write: Requests, fault: Fault) -> bool {
    let (operator, mut run) = (s.cluster().operator(), Run::submit(s, appwrapper("aw", [gang_job(s)])));
    let first = run.wait_stable(1);
    let injected = s.inject(write, fault);
    match is_flag {
        true => s.set_gpu_health(first[1].node(), "EVICT"),
        false => run.crash(&first[1]),
    }
    s.wait_until("the next attempt to run", || {
        if operator.replicas().is_empty() {
            operator.start_replica().unwrap();
        }
        run.attend();
        run.gang.started(2, 2).is_some() && run.aw.get().is("PodsReady")
    });
    let has_struck = injected.hits() > 0;
    drop(injected);
    if has_struck && matches!(fault, Fault::KillOperator) {
        operator.restart().unwrap();
    }
    assert_eq!((run.aw.get().retries(), items(&run.remedies()).len()), ((!is_flag).into(), 1));
    assert!(is_flag || uids(&run.aw.running_pods()) == uids(&first));
    has_struck
}

#[test]
fn no_two_attempts_run_at_once_whichever_write_is_the_operators_last() {
    let cluster = Cluster::private(agent::offered(options()).proxy().without_leader_election());
    for (is_flag, fault) in [(false, Fault::KillOperator), (false, Fault::DropReply), (true, Fault::KillOperator)] {
        let strikes = |position: &usize| {
            let write = Requests::verb("patch").to("appwrappers/status").accepted().nth(*position);
            is_struck(&Scenario::with_nodes(&cluster, 3), is_flag, write, fault)
        };
        // The verdict and the order to start are two writes.
        assert!((1..).take_while(strikes).count() >= 2);
    }
}
