//! With the webhooks off, the reconciler supplies their defaults.

use sandbox::prelude::*;

use crate::clusters::options;

#[test]
fn an_appwrapper_gets_its_finalizer_and_anti_affinities_all_the_same() {
    let cluster = Cluster::private(options().replicas(0).config(json!({"webhooksEnabled": false})));
    let s = Scenario::new(&cluster);
    s.delete("MutatingWebhookConfiguration", "appwrapper-mutating-webhook-configuration");
    s.delete("ValidatingWebhookConfiguration", "appwrapper-validating-webhook-configuration");
    cluster.operator().start_replica().unwrap();
    s.set_gpu_health(&s.node(1), "EVICT");

    let aw = s.submit(appwrapper("aw", [job("job", runs_forever().gpus(1)).ranks(4)]));
    assert!(aw.wait_running_pods(4).iter().all(|pod| pod.node() == s.node(2)));
    assert!(aw.get().has_finalizer(names::FINALIZER));

    // Nor does anything keep our finalizer off an AppWrapper that is not ours.
    let theirs = appwrapper("theirs", [pod("theirs", runs_forever())]).with("/spec/managedBy", "example.com/other");
    let theirs = s.submit(theirs.with("/metadata/finalizers/-", names::FINALIZER));
    assert!(theirs.wait("to lose our finalizer", |found| !found.has_finalizer(names::FINALIZER))["status"].is_null());
}
