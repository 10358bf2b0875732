//! `/metrics`, and the monitoring files that depend on it.

use std::collections::BTreeSet;
use std::fs;

use sandbox::json::{items, text};
use sandbox::prelude::*;
use sandbox::tls::{Connection, decode};
use sandbox::tools;

use crate::clusters::{kueue_mode, options};

const HOME: &str = "appwrapper-system";

#[test]
fn only_the_shipped_scraper_reads_metrics_and_finds_all_that_are_named() {
    let settings = json!({"slackQueueName": "slack", "nodeHealth": {"circuitBreaker": {"minNodes": 2}}});
    let config = json!({"appwrapper": settings, "controllerManager": {"metrics": {"secureServing": true}}});
    let cluster =
        Cluster::private(options().kueue(KueueOptions::external()).config(kueue_mode("external")).config(config));
    let s = Scenario::new(&cluster);
    let (api, replica) = (cluster.api(), cluster.operator().replica());

    let monitoring = tools::kustomize(&repository().join("config/monitoring")).unwrap();
    for object in monitoring.iter().filter(|object| object["apiVersion"] != "monitoring.coreos.com/v1") {
        api.apply(object).unwrap();
    }
    let monitor = &monitoring.iter().find(|object| object.kind() == "ServiceMonitor").unwrap()["spec"];
    let (endpoint, tls) = (&monitor["endpoints"][0], &monitor["endpoints"][0]["tlsConfig"]);
    let service = api.get("Service", HOME, "appwrapper-controller-manager-metrics-service").unwrap().unwrap();
    assert_eq!(service["spec"]["ports"][0]["name"], endpoint["port"]);
    assert_eq!(service.label(text(&monitor["jobLabel"])), "appwrapper");

    let secret = |selector: &Value| api.get("Secret", HOME, text(&selector["name"])).unwrap().unwrap();
    let authorities = decode(&secret(&tls["ca"]["secret"])["data"][text(&tls["ca"]["secret"]["key"])]);
    let scrape = |token: Option<&str>| {
        let connection = Connection::open(replica.ports.metrics, text(&tls["serverName"]), &authorities).unwrap();
        connection.get("/metrics", token).unwrap()
    };
    // No token controller runs here to fill the Secret, so ask for a token of the account that it names.
    let token_secret = secret(&endpoint["authorization"]["credentials"]);
    let account = text(&token_secret["metadata"]["annotations"]["kubernetes.io/service-account.name"]);
    let token = api.token(HOME, account).unwrap();
    s.wait_until("the scraper's binding to work", || scrape(Some(&token)).0 == 200);
    assert_eq!(scrape(None).0, 401);
    assert_eq!(scrape(Some("not-a-token")).0, 401);
    assert_eq!(scrape(Some(&api.token(HOME, "appwrapper-controller-manager").unwrap())).0, 403);
    assert!(replica.get(replica.ports.metrics, "/metrics").is_err(), "plain HTTP gets no answer");

    let alerts = fs::read_to_string(repository().join("config/monitoring/alerts.yaml")).unwrap();
    let awaited = Vec::from_iter(named_metrics().into_iter().filter(|name| alerts.contains(name)));
    s.wait_until(&format!("a series of each of {awaited:?}, before anything has happened"), || {
        let (_, served) = scrape(Some(&token));
        awaited.iter().all(|name| served.contains(&format!("\n{name}")))
    });

    migrate_a_workload(&s);
    let named = named_metrics();
    assert!(named.len() > 15, "{named:?}");
    let missing = || -> Vec<_> {
        let (_, served) = scrape(Some(&token));
        assert!(!served.contains("private-name"), "a label holds an object's name");
        let is_served = |name: &str| served.contains(&format!("# TYPE {} ", name.trim_end_matches("_bucket")));
        named.iter().filter(|name| !is_served(name)).collect()
    };
    let _ = sandbox::wait::until_true("every metric", || Ok(missing().is_empty()));
    assert_eq!(missing(), [""; 0]);
}

/// Gives every metric a series.
fn migrate_a_workload(s: &Scenario) {
    s.create_queue(8);
    s.create(cluster_queue("slack", &[(s.namespace(), 8)]).with("/spec/cohortName", "all"));
    let aw = s.submit(appwrapper("private-name", [job("private-name", runs_forever().gpus(8))]).queued());
    let pod = aw.wait_running_pod();
    s.set_gpu_health(pod.node(), "EVICT");
    // Flagging the other node too holds migrations.
    s.set_gpu_health(aw.wait_replacement(&pod).node(), "EVICT");
}

/// The metrics in the alerts, the dashboard and the manual's table.
fn named_metrics() -> BTreeSet<String> {
    let read = |path| fs::read_to_string(repository().join(path)).unwrap();
    let alerts = sandbox::json::from_yaml(&read("config/monitoring/alerts.yaml")).unwrap();
    let dashboard: Value = serde_json::from_str(&read("config/monitoring/dashboard.json")).unwrap();
    let manual = read("site/src/monitoring.md");
    let targets = items(&dashboard["panels"]).iter().flat_map(|panel| items(&panel["targets"]));
    let queries =
        items(&alerts[0]["spec"]["groups"][0]["rules"]).iter().chain(targets).map(|query| text(&query["expr"]));
    let table = manual.lines().filter(|line| line.starts_with("| `"));
    let words = queries.chain(table).flat_map(|line| line.split(|c: char| !c.is_ascii_alphanumeric() && c != '_'));
    let is_metric = |word: &&str| {
        ["appwrapper_", "controller_", "process_"].iter().any(|prefix| word.starts_with(prefix) && word != prefix)
    };
    words.filter(is_metric).map(str::to_owned).collect()
}
