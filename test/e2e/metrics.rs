//! `/metrics`, and the monitoring files that depend on it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::process::Command;

use sandbox::cluster::Prometheus;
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

    let alerts = read("config/monitoring/alerts.yaml");
    let awaited = Vec::from_iter(named_metrics().into_iter().filter(|name| alerts.contains(name)));
    s.wait_until(&format!("a series of each of {awaited:?}, before anything has happened"), || {
        let (_, served) = scrape(Some(&token));
        awaited.iter().all(|name| served.contains(&format!("\n{name}")))
    });

    let job = json!({
        "job_name": "appwrapper", "scheme": endpoint["scheme"], "authorization": {"credentials": token},
        "tls_config": {"server_name": tls["serverName"]},
        "static_configs": [{"targets": [format!("127.0.0.1:{}", replica.ports.metrics)]}],
    });
    let prometheus = Prometheus::start(&cluster, job, &authorities, &alert_rules()).unwrap();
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

    let pending = r#"ALERTS{alertname="AppWrapperMigrationsHeld"}"#;
    let lost = r#"appwrapper_lost_gpu_seconds_total{cause="Disruption"}"#;
    let queries =
        [panel_queries(false), vec![pending.into(), lost.into(), "appwrapper_gpu_seconds_total > 0".into()]].concat();
    let is_empty =
        |query: &&String| items(&prometheus.query(&query.replace("$__rate_interval", "5m")).unwrap()).is_empty();
    let _ = sandbox::wait::until_true("series", || Ok(!queries.iter().any(|query| is_empty(&query))));
    assert_eq!(Vec::from_iter(queries.iter().filter(is_empty)), [""; 0]);
}

#[test]
fn each_alert_is_silent_while_all_is_well_and_fires_when_it_is_not() {
    let job = r#"job="appwrapper""#;
    let [up, errors, passes] =
        ["up", "controller_runtime_reconcile_errors_total", "controller_runtime_reconcile_total"]
            .map(|name| format!(r#"{name}{{{job},controller="AppWrapper"}}"#));
    // The series, its values for two hours while all is well, and for two more while it is not.
    let cases = BTreeMap::from([
        ("AppWrapperOperatorDown", (up.as_str(), "1x120 0x120")),
        ("AppWrapperNoLeader", ("appwrapper_leader", "1x120 0x120")),
        ("AppWrapperConfigurationNotInForce", ("appwrapper_configuration_problem", "0x120 1x120")),
        ("AppWrapperReconcileErrors", (&errors, "0+1x120 120+5x120")),
        ("AppWrapperWebhookErrors", (r#"appwrapper_webhook_requests_total{result="error"}"#, "3x120 3+1x120")),
        ("AppWrapperStaleWatch", ("appwrapper_stale_watches", "0x120 1x120")),
        ("AppWrapperCertificateExpiring", ("appwrapper_certificate_expiry_timestamp_seconds", "1217400x240")),
        ("AppWrapperMigrationsHeld", ("appwrapper_migrations_held", "0x120 1x120")),
        ("AppWrapperAwaitsFence", ("appwrapper_awaiting_fence", "0x120 1x120")),
        ("AppWrapperRepeatOffenderNodes", ("appwrapper_repeat_offender_nodes", "0x120 1x120")),
    ]);
    let rules = alert_rules();
    let tests = items(&rules["groups"][0]["rules"]).iter().map(|rule| {
        let (series, values) = cases[text(&rule["alert"])];
        let firing =
            format!(r#"count(ALERTS{{alertname="{}",alertstate="firing"}}) or vector(0)"#, text(&rule["alert"]));
        let at =
            |time, count| json!({"expr": firing, "eval_time": time, "exp_samples": [{"labels": "{}", "value": count}]});
        json!({
            "interval": "1m",
            "input_series": [{"series": series, "values": values}, {"series": passes, "values": "0+10x240"}],
            "promql_expr_test": [at("2h", 0), at("4h", 1)],
        })
    });
    assert_promtool_passes(tests.collect());
}

fn assert_promtool_passes(tests: Vec<Value>) {
    let (folder, rules) = (tempfile::tempdir().unwrap(), alert_rules());
    let tests = json!({"rule_files": ["rules.json"], "tests": tests});
    fs::write(folder.path().join("rules.json"), rules.to_string()).unwrap();
    fs::write(folder.path().join("tests.json"), tests.to_string()).unwrap();
    let mut promtool = Command::new(tools::prometheus("promtool").unwrap());
    let said = tools::output(promtool.args(["test", "rules", "tests.json"]).current_dir(&folder)).unwrap();
    assert!(said.contains("SUCCESS"), "{said}");
}

fn read(path: &str) -> String {
    fs::read_to_string(repository().join(path)).unwrap()
}

fn alert_rules() -> Value {
    sandbox::json::from_yaml(&read("config/monitoring/alerts.yaml")).unwrap()[0]["spec"].take()
}

/// Those on DCGM's metrics, or all others.
fn panel_queries(of_dcgm: bool) -> Vec<String> {
    let dashboard: Value = serde_json::from_str(&read("config/monitoring/dashboard.json")).unwrap();
    let targets = items(&dashboard["panels"]).iter().flat_map(|panel| items(&panel["targets"]));
    targets.map(|target| text(&target["expr"]).to_owned()).filter(|query| query.contains("DCGM") == of_dcgm).collect()
}

#[test]
fn the_dashboard_joins_dcgms_utilisation_to_appwrappers() {
    let wrapped = r#"label_workload_codeflare_dev_appwrapper="train""#;
    // Prometheus renames the exporter's own labels unless it is told to honour them.
    let series = [
        (
            r#"DCGM_FI_DEV_GPU_UTIL{namespace="gpu",pod="dcgm",exported_namespace="a",exported_pod="p"}"#.to_owned(),
            "10",
        ),
        (r#"DCGM_FI_DEV_GPU_UTIL{namespace="a",pod="q"}"#.to_owned(), "30"),
        (r#"DCGM_FI_DEV_GPU_UTIL{namespace="a",pod="bare"}"#.to_owned(), "99"),
        (format!(r#"kube_pod_labels{{namespace="a",pod="p",{wrapped}}}"#), "1"),
        (format!(r#"kube_pod_labels{{namespace="a",pod="q",{wrapped}}}"#), "1"),
    ];
    let expected = json!([{"labels": format!(r#"{{namespace="a",{wrapped}}}"#), "value": 20}]);
    assert_promtool_passes(vec![json!({
        "interval": "1m",
        "input_series": series.map(|(series, values)| json!({"series": series, "values": values})),
        "promql_expr_test": [{"expr": panel_queries(true)[0], "eval_time": "0m", "exp_samples": expected}],
    })]);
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
    let (rules, panels, manual) = (alert_rules(), panel_queries(false), read("site/src/monitoring.md"));
    let alerts = items(&rules["groups"][0]["rules"]).iter().map(|rule| text(&rule["expr"]));
    let queries = alerts.chain(panels.iter().map(String::as_str));
    let table = manual.lines().filter(|line| line.starts_with("| `"));
    let words = queries.chain(table).flat_map(|line| line.split(|c: char| !c.is_ascii_alphanumeric() && c != '_'));
    let is_metric = |word: &&str| {
        ["appwrapper_", "controller_", "process_"].iter().any(|prefix| word.starts_with(prefix) && word != prefix)
    };
    words.filter(is_metric).map(str::to_owned).collect()
}
