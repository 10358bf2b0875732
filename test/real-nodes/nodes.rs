//! The operator's own pods.

use sandbox::prelude::*;

use crate::cluster::real;

#[test]
#[ignore = "needs root"]
fn the_chart_runs_two_replicas_of_the_image() {
    let s = real(1);
    let (api, namespace) = (s.cluster().api(), s.cluster().operator().namespace());
    assert_eq!(api.list("Secret", namespace, "owner%3Dhelm").unwrap().len(), 1);
    let replicas = api.list("Pod", namespace, "").unwrap();
    let images: Vec<_> = replicas.iter().map(|pod| text(&pod["status"]["containerStatuses"][0]["image"])).collect();
    assert_eq!(images, [concat!("registry.example.com/appwrapper-operator:", env!("CARGO_PKG_VERSION")); 2]);

    let aw = s.submit(appwrapper("aw", [job("job", runs("echo $((6 * 7)) items").gpus(8))]));
    aw.wait_phase("Succeeded");
    assert_eq!(api.log(s.namespace(), aw.pods()[0].name()).unwrap(), "42 items\n");
}
