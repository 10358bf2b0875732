//! Names and Service addresses, as pods use them.

use sandbox::prelude::*;

use crate::cluster::{real, wait_logged};

#[test]
#[ignore = "needs root"]
fn a_pod_reaches_a_service_by_its_name_from_the_same_node_and_from_another() {
    let s = real(2);
    let on = |number, pod: Value| pod.with("/nodeSelector/kubernetes.io~1hostname", s.node(number));
    let server =
        deployment("web", 1, on(1, runs("mkdir /www; echo served > /www/index.html; httpd -f -h /www -p 8080")));
    let spec = json!({"selector": {"app": "web"}, "ports": [{"port": 80, "targetPort": 8080}]});
    let client = |number| pod(&format!("client-{number}"), on(number, runs("until wget -qO- web; do sleep 1; done")));
    s.submit(appwrapper("aw", [server, object("v1", "Service", "web", spec), client(1), client(2)]));
    for name in ["client-1", "client-2"] {
        wait_logged(&s, &s.wait_exists("Pod", name), "served");
    }
}
