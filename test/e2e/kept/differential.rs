//! The same seeded faults against a job under Kueue, wrapped and bare.

use std::collections::BTreeSet;

use sandbox::prelude::*;
use sandbox::stories::storage;

use super::{CLAIM, claim_policy, evict, finish, mounting, reclaimed};
use crate::shapes::index_of;
use crate::stack::support::external;

const INDEXES: u32 = 10;
const AT_ONCE: u32 = 3;

#[derive(Debug, Default)]
struct Cost {
    repeated: usize,
    claims_made: usize,
}

fn trials() -> Value {
    sweep("trials", AT_ONCE, INDEXES, mounting(runs_forever().gpus(1), "data")).with("/spec/backoffLimitPerIndex", 9)
}

fn workload_in(s: &Scenario) -> Value {
    s.wait_for("a Workload", || s.list("Workload").pop())
}

/// Finishes all but one of so many units of work, and strikes between them.
fn play(s: &Scenario, seed: u64, units: usize) -> Cost {
    let (mut random, mut finished, mut cost) = (fastrand::Rng::with_seed(seed), BTreeSet::new(), Cost::default());
    let (mut claims, mut struck) = (BTreeSet::new(), BTreeSet::new());
    let workload = || workload_in(s);
    while finished.len() < units - 1 {
        let pod = s.wait_for("a pod to run", || {
            let is_at_work =
                |pod: &Value| pod.phase() == "Running" && !pod.is_being_deleted() && !struck.contains(pod.uid());
            s.list("Pod").into_iter().filter(is_at_work).min_by_key(index_of)
        });
        claims.extend(s.list(CLAIM).iter().map(|claim| claim.uid().to_owned()));
        struck.insert(pod.uid().to_owned());
        match random.u8(..10) {
            0..2 => {
                s.patch("Workload", workload().name(), json!({"spec": {"active": false}}));
                s.wait_until("the job to stop", || {
                    !workload().is("QuotaReserved") && !s.list("Pod").iter().any(Object::is_live)
                });
                s.patch("Workload", workload().name(), json!({"spec": {"active": true}}));
            }
            2 => {
                evict(s, &pod);
                s.wait_gone("Pod", pod.name());
                // A wrapped JobSet is reset for that, and a pod that is told to stop finishes nothing.
                s.wait_until("its work to go on", || {
                    let is_successor = |it: &Value| {
                        it.phase() == "Running" && !struck.contains(it.uid()) && index_of(it) == index_of(&pod)
                    };
                    s.list("Pod").iter().any(is_successor)
                });
            }
            _ => {
                finish(s, std::slice::from_ref(&pod));
                let unit = (pod.label("batch.kubernetes.io/job-name").to_owned(), index_of(&pod));
                cost.repeated += usize::from(!finished.insert(unit));
                // A bare Job that is suspended at this moment would lose the pod's work, and win nothing by it.
                s.wait_until("its Job to count it", || {
                    s.find("Pod", pod.name()).is_none_or(|it| !it.has_finalizer("batch.kubernetes.io/job-tracking"))
                });
            }
        }
    }
    Cost { claims_made: claims.len(), ..cost }
}

/// `spare` pods of the bare job's quota are free once only one unit of work is left.
fn compare(resources: &[Value], units: usize, spare: u64) {
    let seed =
        std::env::var("DIFFERENTIAL_SEED").map_or(1, |seed| seed.parse().expect("DIFFERENTIAL_SEED is a number"));
    let scenario = || {
        let s = external();
        storage::provide_volumes(s.cluster(), s.namespace()).unwrap();
        s
    };
    let (bare, wrapped) = (scenario(), scenario());
    let (job, claims) = resources.split_last().unwrap();
    claims.iter().for_each(|claim| drop(bare.create(claim.clone())));
    bare.create(job.clone().queued());
    let aw = wrapped.submit(appwrapper("aw", resources.to_vec()).queued());

    let (of_bare, of_wrapped) = (play(&bare, seed, units), play(&wrapped, seed, units));
    assert!(of_wrapped.repeated <= of_bare.repeated, "wrapped {of_wrapped:?}, bare {of_bare:?}");
    assert_eq!((of_wrapped.claims_made, of_bare.claims_made), (1, 1));
    assert!(aw.get()["status"]["attempt"]["number"].as_u64() > Some(1), "the seed stops it at least once");
    bare.wait_until("the bare job to free its quota", || reclaimed(&workload_in(&bare)) == spare);
    wrapped.wait_until("the wrapped job to free as much", || reclaimed(&workload_in(&wrapped)) >= spare);
    finish(&wrapped, &[aw.wait_running_pod()]);
    assert_eq!(aw.wait_phase("Succeeded").retries(), 0);
}

#[test]
fn wrapped_an_indexed_job_loses_no_more_than_it_does_bare() {
    let volume = json!({"name": "data", "persistentVolumeClaim": {"claimName": "data"}});
    compare(&[volume_claim("data"), trials().with("/spec/template/spec/volumes/-", volume)], INDEXES as usize, 2);
}

#[test]
fn nor_does_a_job_set_with_stages_and_a_claim_of_its_own() {
    let prepare = job("prepare", mounting(runs_forever().gpus(1), "data")).ranks(1);
    let stages = job_set("js", [(1, prepare), (1, trials())]).with("/spec/volumeClaimPolicies/-", claim_policy("data"));
    let after = json!({"name": "prepare", "status": "Complete"});
    compare(&[stages.with("/spec/replicatedJobs/1/dependsOn/-", after)], INDEXES as usize + 1, 1);
}
