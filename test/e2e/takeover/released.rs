//! From the last release of this operator, which treated every workload as a gang.

use sandbox::prelude::*;

use super::fixture::plant;
use super::v1_2::pods;
use crate::faults::exclusive::exclusive;

#[test]
fn what_the_last_release_deployed_goes_on_undisturbed_and_follows_the_new_rules() {
    let (_turn, s) = exclusive();
    s.cluster().operator().stop().unwrap();
    plant(&s, "released.yaml");
    let (before, claim) = (pods(&s), s.get("PersistentVolumeClaim", "data"));
    s.cluster().operator().start_replica().unwrap();
    s.stays(3, "no pod is started or stopped", || pods(&s) == before);
    assert!(s.operator_writes().is_empty());

    let [sweep, gang, services] = ["sweep", "gang", "services"].map(|name| s.appwrapper(name));
    let first = sweep.wait_running_pod();
    s.set_gpu_health(first.node(), "EVICT");
    let second = sweep.wait_replacement(&first);
    assert_eq!(sweep.phases(), ["Resuming", "Running"]);

    sweep.set("retryPausePeriodDuration", "0s");
    s.kubelet().exit(&second, 1);
    sweep.wait_replacement(&second);
    assert_eq!((sweep.get().retries(), s.get("PersistentVolumeClaim", "data").uid()), (1, claim.uid()));

    gang.running_pods().iter().for_each(|pod| s.kubelet().exit(pod, 0));
    assert_eq!(gang.wait_phase("Succeeded").retries(), 0);
    assert_eq!(services.phases(), ["Resuming", "Running"]);
}
