//! Work that has finished does not run again.

use std::collections::{BTreeMap, BTreeSet};

use sandbox::prelude::*;

use super::{evict, finish, restart, saves_on_sigterm};
use crate::clusters::{built_in_kueue, external_kueue, plain};
use crate::plugin::shell::{Shell, assert_says};
use crate::shapes::{index_of, trial};

const INDEXES: usize = 200;
const AT_ONCE: usize = 16;

fn sweep_through_every_kind_of_stop(s: &Scenario) {
    let (first, second) = (s.unique("first"), s.unique("second"));
    (3..=6).for_each(|number| drop(s.add_node(node(&s.node(number), 8))));
    for (flavor, nodes) in [(&first, 1..=3), (&second, 4..=6)] {
        nodes.for_each(|number| drop(s.patch("Node", &s.node(number), json!({}).labelled("flavor", flavor))));
        s.create(resource_flavor(flavor, json!({"flavor": flavor})));
    }
    let queue = |gpus| cluster_queue(s.namespace(), &[(&first, gpus), (&second, AT_ONCE as u32 - gpus)]);
    s.create_queue_from(queue(AT_ONCE as u32).with("/spec/preemption/withinClusterQueue", "LowerPriority"));
    let trials = sweep("trials", AT_ONCE as u32, INDEXES as u32, saves_on_sigterm().gpus(1));
    let (aw, sh) = (s.submit(appwrapper("aw", [trials]).queued()), Shell::admin(s));
    let pause = |meanwhile: &dyn Fn()| {
        sh.ok("kubectl appwrapper suspend aw");
        aw.wait_workload("to let go", |workload| !workload.is("QuotaReserved"));
        meanwhile();
        sh.ok("kubectl appwrapper resume aw");
    };

    let mut finished = BTreeMap::new();
    for wave in 0.. {
        let pods = s.wait_for("more work, or the end", || {
            let pods = aw.running_pods();
            let is_due = pods.len() >= (INDEXES - finished.len()).min(AT_ONCE) || (wave > 9 && !pods.is_empty());
            (is_due || finished.len() == INDEXES).then_some(pods)
        });
        if finished.len() == INDEXES {
            break;
        }
        // Some pods are still at work when the stop comes.
        let (done, at_work) = pods.split_at(if wave < 9 { 12 } else { pods.len() });
        finish(s, done);
        for pod in done {
            assert_eq!(finished.insert(index_of(pod), pod.clone()), None, "index {} ran again", index_of(pod));
        }
        match wave {
            1 => {
                let pod_set = json!({"name": "main", "count": 2, "template": {"spec": runs_forever().gpus(8)}});
                let urgent = json!({"queueName": names::QUEUE, "priority": 1000, "podSets": [pod_set]});
                s.create(object(names::KUEUE_API_VERSION, "Workload", "urgent", urgent));
                s.wait_for_object("Workload", "urgent", "to be admitted", |urgent| urgent.is("Admitted"));
                s.delete("Workload", "urgent");
            }
            2 => pause(&|| ()),
            3 => restart(s, &aw),
            4 => drop(sh.ok(&format!("kubectl drain {}", at_work[0].node()))),
            5 => pause(&|| drop(s.patch("ClusterQueue", s.namespace(), json!({"spec": queue(0)["spec"]})))),
            _ => {}
        }
    }
    let ended = aw.wait_phase("Succeeded");
    assert_eq!((ended.retries(), &ended["status"]["disruptionCount"]), (0, &Value::Null), "{ended}");
    assert!(finished.keys().copied().eq(0..INDEXES));
    let flavors = BTreeSet::from_iter(finished.values().map(|pod| text(&pod["spec"]["nodeSelector"]["flavor"])));
    assert_eq!(flavors.len(), 2);
    let last_pods = BTreeMap::from_iter(first_sightings(s).iter().map(|pod| (index_of(pod), pod.uid().to_owned())));
    assert!(finished.iter().all(|(index, pod)| last_pods[index] == pod.uid()), "a finished index had a later pod");
}

fn first_sightings(s: &Scenario) -> Vec<Value> {
    let mut seen = BTreeSet::new();
    s.history("Pod").into_iter().filter(|pod| seen.insert(pod.uid().to_owned())).collect()
}

#[test]
fn each_finished_index_runs_once_through_a_preemption_a_pause_a_restart_a_drain_and_another_flavor() {
    sweep_through_every_kind_of_stop(&external_kueue());
}

#[test]
fn so_it_does_under_kueues_own_job_side() {
    sweep_through_every_kind_of_stop(&built_in_kueue());
}

#[test]
fn an_interrupted_index_alone_runs_again_and_never_beside_its_old_pod() {
    let s = plain();
    let trials = sweep("trials", 2, 3, saves_on_sigterm().gpus(8)).with("/spec/backoffLimitPerIndex", 0);
    let aw = s.submit(appwrapper("aw", [trials]));
    let (slow, shut_down) = (trial(&s, &aw, 0), trial(&s, &aw, 1));
    s.add_node(node(&s.node(3), 8));
    s.kubelet().refuse_to_die(&slow);
    evict(&s, &slow);
    s.wait_for_object("Job", "trials", "to see the eviction", |job| job["status"]["terminating"] == 1);
    s.kubelet().shut_down_pods_on(shut_down.node());
    finish(&s, &[trial(&s, &aw, 2)]);
    assert_eq!(first_sightings(&s).len(), 3, "index 0 waits for its old pod");
    s.kubelet().let_die(&slow);
    finish(&s, &[trial(&s, &aw, 0)]);
    finish(&s, &[trial(&s, &aw, 1)]);

    let ended = aw.wait_phase("Succeeded");
    assert_eq!((ended.retries(), &ended["status"]["disruptionCount"]), (0, &Value::Null), "{ended}");
    assert_eq!(Vec::from_iter(first_sightings(&s).iter().map(index_of))[2..], [2, 0, 1]);
}

#[test]
fn a_job_without_indexes_keeps_its_count() {
    let s = plain();
    let items = job("items", runs_forever()).with("/spec/parallelism", 2).with("/spec/completions", 5);
    let aw = s.submit(appwrapper("aw", [items]));
    for pods_left in [2, 2, 1] {
        let pods = aw.wait_running_pods(pods_left);
        if pods_left == 2 {
            finish(&s, &pods);
            let count = s
                .history("Pod")
                .iter()
                .filter(|pod| pod.phase() == "Succeeded")
                .map(Object::uid)
                .collect::<BTreeSet<_>>()
                .len();
            s.wait_for_object("Job", "items", "to count them", |job| job["status"]["succeeded"] == count);
            restart(&s, &aw);
        }
    }
    finish(&s, &aw.running_pods());
    aw.wait_phase("Succeeded");
}

#[test]
fn a_component_that_has_succeeded_stays_done_when_another_fails() {
    let s = plain();
    let components = [job("prepare", runs("exit 0")), job("train", runs_forever()).ranks(2)];
    let aw = s.submit(appwrapper("aw", components).setting("retryPausePeriodDuration", "0s"));
    aw.wait("to have prepared", |found| found["status"]["componentStatus"][0].to_string().contains("Succeeded"));
    let first = aw.wait_running_pods(2);
    s.kubelet().exit(&first[0], 1);
    finish(&s, &aw.wait_new_pods(&first, 2));
    assert_eq!(aw.wait_phase("Succeeded").retries(), 1);
    assert_eq!(first_sightings(&s).iter().filter(|pod| pod.name().starts_with("prepare")).count(), 1);
}

#[test]
fn an_appwrapper_that_is_restored_stays_finished_and_a_copy_of_it_runs() {
    let s = external_kueue();
    s.create_queue(8);
    let sh = Shell::admin(&s);
    for (name, code, phase) in [("good", 0, "Succeeded"), ("bad", 1, "Failed")] {
        let manifest = appwrapper(name, [job(name, runs(&format!("exit {code}")))]).setting("retryLimit", "0");
        let aw = s.submit(manifest.queued());
        aw.wait("to note its end", |found| found["metadata"]["annotations"].to_string().contains(phase));
        sh.ok(&format!("kubectl get appwrapper {name} -o yaml > ~/saved; kubectl delete appwrapper {name}"));
        s.wait_until("its pods to go", || aw.pods().is_empty());
        let before = first_sightings(&s).len();
        sh.ok("kubectl create -f ~/saved");
        assert_eq!(aw.wait_phase(phase).reason(phase), "Restored");
        assert_says(&sh.ok(&format!("kubectl appwrapper status {name}")), &["It had ended when it was saved"]);
        assert_eq!(first_sightings(&s).len(), before);

        sh.ok(&format!("kubectl appwrapper rerun {name}"));
        assert_eq!(s.appwrapper(&format!("{name}-r2")).wait_phase(phase)["status"]["attempt"]["number"], 1);
    }
}
