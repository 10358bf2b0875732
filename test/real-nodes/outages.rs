//! Training through outages of the control plane. A process can have only one cluster of real nodes, and this test must
//! have it alone.

#[allow(dead_code, reason = "the other tests use the rest")]
mod cluster;

use std::time::Instant;

use sandbox::prelude::*;
use sandbox::ranks::{Folder, Launch, manifest, wait_leased};

const KUEUE: fn() -> KueueOptions = KueueOptions::external;
const OUTAGE: Duration = Duration::from_mins(2);

#[test]
#[ignore = "needs root"]
fn training_goes_on_unfrozen_through_an_upgrade_and_two_minutes_without_the_operator_or_the_api_server() {
    let s = cluster::real(6);
    let gangs = Launch::ALL.map(|launch| {
        let (job, folder) = manifest(&s, launch, &format!("{launch:?}").to_lowercase(), "lines");
        let aw = s.submit(job);
        wait_leased(&aw);
        folder.wait_more(&s, "steps", 1, 1);
        (aw, folder)
    });
    let folder = Folder::new(&s, "lone");
    let script = "trap 'echo 0 >> /shared/thaws' CONT; while :; do echo 1 >> /shared/steps; sleep 0.5; done";
    let lone = s.submit(appwrapper("lone", [job("lone", folder.mounted_in(runs(script)))]));
    lone.wait("to be supervised", |found| found.is("Supervised"));
    let jobs = Vec::from_iter(gangs.into_iter().chain([(lone, folder)]));

    let train_for = |period| {
        let began = Instant::now();
        while began.elapsed() < period {
            jobs.iter().for_each(|(_, folder)| folder.wait_more(&s, "steps", 1, 2));
        }
    };
    let (cluster, operator) = (s.cluster(), s.cluster().operator());
    operator.kubectl("rollout restart deployment").unwrap();
    operator.wait_rolled_out().unwrap();
    train_for(Duration::from_secs(15));

    operator.kubectl("scale deployment --all --replicas=0").unwrap();
    s.wait_until("the operator to go", || cluster.api().list("Pod", operator.namespace(), "").unwrap().is_empty());
    train_for(OUTAGE);
    operator.kubectl("scale deployment --all --replicas=2").unwrap();
    operator.wait_rolled_out().unwrap();
    train_for(Duration::from_secs(15));

    cluster.stop_api_server();
    train_for(OUTAGE);
    cluster.start_api_server().unwrap();
    operator.wait_rolled_out().unwrap();
    train_for(Duration::from_secs(45));

    for (aw, folder) in &jobs {
        let found = aw.get();
        let state = (found.phase(), &found["status"]["failures"], found.is("Supervised"), folder.lines("thaws"));
        assert_eq!(state, ("Running", &Value::Null, true, vec![]), "{}", aw.name());
    }
}
