//! How a history begins: nodes, perhaps a queue, and two AppWrappers, of which one may be an ill-behaved tenant's.

use std::sync::{Arc, LazyLock};

use fastrand::Rng;
use serde_json::{Value, json};

use super::cluster::{Cluster, JOBS, Queue};
use super::kueue::{CHECK, FLAVOR};
use super::server::Server;
use super::tenant;
use crate::api::meta::Key;
use crate::api::names::{ANNOTATION_PREFIX, AUXILIARY, FINALIZER};
use crate::config::node_rules::GPU;
use crate::config::settings::Settings;
use crate::model::kueue::catalog::Kind;
use crate::model::kueue::names::QUEUE_LABEL;
use crate::model::request::Collection;
use crate::model::ruleset::Ruleset;

const NAMESPACE: &str = "team";

pub(super) fn rules(cluster: &Cluster) -> Arc<Ruleset> {
    static RULES: LazyLock<[Arc<Ruleset>; 2]> = LazyLock::new(|| {
        [false, true].map(|enabled| {
            let mut settings = Settings::default();
            settings.autoscaler.gang_capacity.enabled = enabled;
            Arc::new(Ruleset::new(settings))
        })
    });
    RULES[usize::from(cluster.queue.is_some_and(|queue| queue.checks_capacity))].clone()
}

pub(super) fn cluster(random: &mut Rng) -> Cluster {
    let queue = (random.u8(..3) == 0).then(|| {
        let checks_capacity = random.bool();
        Queue { slots: random.usize(1..3), checks_capacity, pins_hosts: !checks_capacity && random.u8(..3) > 0 }
    });
    let has_sound_jobs = random.u8(..3) == 0;
    let mut server = Server::new();
    let mut create = |collection: &Collection, key, object| drop(server.create(collection, &key, object).unwrap());
    for node in ["a", "b", "c", "d"] {
        create(&Collection::Nodes, Key::cluster_wide(node), json!({}));
    }
    let check = json!({"spec": {"controllerName": "workload.codeflare.dev/gang-capacity"}});
    create(&Collection::Catalog(Kind::AdmissionCheck), Key::cluster_wide(CHECK), check);
    create(&Collection::Catalog(Kind::ResourceFlavor), Key::cluster_wide(FLAVOR), json!({"spec": {}}));
    let second = if random.u8(..3) == 0 { (tenant::NAMESPACE, tenant::APPWRAPPER) } else { (NAMESPACE, "y") };
    for (namespace, name) in [(NAMESPACE, "x"), second] {
        create(
            &Collection::AppWrappers,
            Key::new(namespace, name),
            appwrapper(name, queue.is_some(), has_sound_jobs, random),
        );
    }
    if random.u8(..10) == 0 && !has_sound_jobs {
        create(&JOBS, Key::new(NAMESPACE, "x-work"), json!({"kind": "Job"}));
    }
    let (facts, stubborn, reached, refunds_owed, ailments, own_faults, kept_work, stops) = Default::default();
    Cluster {
        server,
        queue,
        has_sound_jobs,
        ailments,
        own_faults,
        facts,
        kept_work,
        stops,
        refunds_owed,
        refunds: 0,
        stubborn,
        saves_on_sigterm: random.bool(),
        reached,
        broken: None,
    }
}

fn appwrapper(name: &str, is_queued: bool, is_sound: bool, random: &mut Rng) -> Value {
    let settings = [
        ("retryLimit", "1"),
        ("retryWindowDuration", "90s"),
        ("terminalExitCodes", "42"),
        ("retryPausePeriodDuration", "0s"),
        ("failureGracePeriodDuration", "0s"),
        ("deletionOnFailureGracePeriodDuration", "5m"),
        ("progressTimeoutDuration", "1m"),
    ];
    let chosen = settings.into_iter().filter(|_| random.bool() && !is_sound);
    let annotations: Value = chosen.map(|(name, value)| (format!("{ANNOTATION_PREFIX}{name}"), value)).collect();
    let labels = if is_queued { json!({QUEUE_LABEL: "all"}) } else { json!({}) };
    let metadata = json!({"annotations": annotations, "labels": labels, "finalizers": Vec::from_iter(random.bool().then_some(FINALIZER))});

    let main = json!({"name": "main", "resources": {"limits": {GPU: 1}}});
    let pod = json!({"restartPolicy": if random.u8(..4) == 0 { "OnFailure" } else { "Never" }, "containers": [main]});
    let object = |api_version, kind, metadata, spec| json!({"template": {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}});
    let named = |part| json!({"name": format!("{name}-{part}")});
    let backoff_limit = (!is_sound && random.bool()).then(|| random.u8(..2));
    let job = |metadata, pods: u8, completions: u8, role: &str| {
        let template = json!({"metadata": {"labels": {"role": role}}, "spec": pod});
        let spec = json!({
            "completionMode": "Indexed", "parallelism": pods, "completions": completions,
            "backoffLimit": backoff_limit, "template": template,
        });
        object("batch/v1", "Job", metadata, spec)
    };
    let mut components = vec![match random.u8(..9) {
        0..2 => job(named("work"), 2, 2, "rank"),
        2 => job(json!({"generateName": format!("{name}-work-")}), 2, 2, "rank"),
        3 => job(named("work"), 1, 1, "lone"),
        4..6 => job(named("work"), 2, 4, "trial"),
        6 => {
            let mut elastic = job(named("work"), 3, 3, "worker");
            elastic["annotations"] = json!({format!("{ANNOTATION_PREFIX}minPods"): "2"});
            elastic
        }
        7 => object("apps/v1", "StatefulSet", named("server"), json!({"template": {"spec": {"containers": [main]}}})),
        _ => object("v1", "Pod", named("work"), pod.clone()),
    }];
    let mut board = object("apps/v1", "Deployment", named("board"), json!({"template": {"spec": pod}}));
    board["annotations"] = json!({AUXILIARY: "true"});
    let claim = object("v1", "PersistentVolumeClaim", json!({"generateName": format!("{name}-data-")}), json!({}));
    components.extend(
        [object("v1", "Service", named("peers"), json!({})), board, claim].into_iter().filter(|_| random.u8(..4) == 0),
    );
    json!({"metadata": metadata, "spec": {"suspend": is_queued && random.bool(), "components": components}})
}
