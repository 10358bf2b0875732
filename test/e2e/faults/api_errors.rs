//! An API server that refuses requests, and watches that lag, break or expire.

use std::collections::BTreeSet;
use std::thread;

use sandbox::prelude::*;
use sandbox::proxy::Injected;

use super::exclusive::{exclusive, side_by_side};
use super::stories::{Story, generated_job, outcome};

const WATCHED: [&str; 4] = ["appwrappers", "workloads", "jobs", "pods"];

fn plays_out(s: &Scenario, story: Story) {
    story.play(s);
    assert_eq!(outcome(s)["story"], story.expected());
}

/// Refuses every other write of a status, and the first of each other request.
fn plays_out_despite_refusals(story: Story, code: u16) {
    let (_turn, s) = side_by_side();
    let statuses = ["appwrappers/status", "workloads/status"].map(|status| Requests::writes().to(status).every_other());
    let others = ["appwrappers", "workloads", "jobs", "pods", "deployments", "services"]
        .into_iter()
        .flat_map(|to| ["get", "list", "create", "patch", "delete"].map(|verb| Requests::verb(verb).to(to).first(1)));
    let faults: Vec<_> = statuses.into_iter().chain(others).map(|them| s.inject(them, Fault::Refuse(code))).collect();
    plays_out(&s, story);
    assert!(faults.iter().map(Injected::hits).sum::<usize>() >= 8);
}

#[test]
fn conflicts_change_no_outcome() {
    plays_out_despite_refusals(Story::Preemption, 409);
}

#[test]
fn answers_of_gone_change_no_outcome() {
    plays_out_despite_refusals(Story::Migration, 410);
}

#[test]
fn throttling_changes_no_outcome() {
    plays_out_despite_refusals(Story::Deletion, 429);
}

#[test]
fn server_errors_change_no_outcome() {
    plays_out_despite_refusals(Story::Retry, 500);
}

#[test]
fn one_watch_that_lags_behind_the_others_changes_no_outcome() {
    let stories = [Story::Preemption, Story::Deletion, Story::Retry, Story::Migration];
    for (resource, story) in WATCHED.into_iter().zip(stories) {
        let (_turn, s) = side_by_side();
        let lag = s.delay_events(resource, Duration::from_secs(1));
        plays_out(&s, story);
        assert!(lag.hits() > 0);
    }
}

#[test]
fn watches_that_keep_breaking_change_no_outcome() {
    let (_turn, s) = exclusive();
    let cluster = s.cluster().clone();
    let watches = || cluster.operator_requests("").unwrap().iter().filter(|request| request.verb == "watch").count();
    let before = watches();
    let story = thread::spawn(move || plays_out(&s, Story::Preemption));
    while !story.is_finished() {
        WATCHED.iter().for_each(|resource| cluster.proxy().cut_watches(resource));
        thread::sleep(Duration::from_millis(300));
    }
    story.join().unwrap();
    assert!(watches() > before + WATCHED.len());
}

#[test]
fn what_an_expired_watch_lost_is_found_by_a_list_that_fails_at_first() {
    let (_turn, s) = exclusive();
    let names = ["succeeds", "loses-its-job", "is-deleted", "runs-on"];
    let [succeeds, bereft, deleted, bystander] = names.map(|it| s.submit(appwrapper(it, [job(it, runs_forever())])));
    let pods = [&succeeds, &bereft, &deleted, &bystander].map(AppWrapper::wait_held_pod);

    let unseen = WATCHED.map(|resource| s.delay_events(resource, Duration::MAX));
    s.kubelet().exit(&pods[0], 0);
    s.delete("Job", bereft.name());
    deleted.delete();
    s.wait_for_object("Job", succeeds.name(), "to complete", |job| job.is("Complete"));
    s.collect_pod(pods[1].name());

    let proxy = s.cluster().proxy();
    let refusals = [("appwrappers", 500), ("jobs", 429), ("pods", 410)].map(|(resource, code)| {
        let refusal = proxy.inject(Requests::verb("list").to(resource).first(2), Fault::Refuse(code));
        proxy.expire_watches(resource);
        refusal
    });
    s.wait_until("the lists to be refused", || refusals.iter().all(|refusal| refusal.hits() == 2));
    drop(unseen);

    succeeds.wait_phase("Succeeded");
    assert_eq!(bereft.wait_failed().reason("Unhealthy"), "MissingComponent");
    deleted.wait_gone();
    assert_eq!(bystander.phases(), ["Resuming", "Running"]);
}

#[test]
fn a_generated_job_exists_once_despite_refused_status_writes_and_a_restart() {
    let (_turn, s) = exclusive();
    // From the first write on, so that no name can be stored, and from the second, so that the Job cannot be recorded.
    for (name, spared) in [("unnamed", 0), ("unrecorded", 1)] {
        let refused = s.inject(Requests::writes().to("appwrappers/status").after(spared), Fault::Refuse(500));
        let aw = s.submit(appwrapper(name, [generated_job()]));
        let jobs_ever = || {
            let versions = s.history("Job").into_iter().filter(|job| job.controller()["name"] == name);
            versions.map(|job| job.uid().to_owned()).collect::<BTreeSet<_>>().len()
        };
        s.wait_until("a refusal", || refused.hits() > 0);
        s.stays(3, "no Job is created under a name that is not stored", || jobs_ever() == spared);
        s.cluster().operator().replica().kill();
        drop(refused);
        s.cluster().operator().start_replica().unwrap();

        s.kubelet().exit(&aw.wait_running_pod(), 0);
        assert_eq!((aw.wait_phase("Succeeded").retries(), jobs_ever()), (0, 1));
    }
}
