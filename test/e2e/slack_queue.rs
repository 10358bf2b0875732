//! The slack ClusterQueue lends only what healthy nodes can deliver.

use sandbox::prelude::*;

use crate::clusters::options;

const SLACK: &str = "slack";

/// Each lending limit as `flavor resource=limit`, in the queue's order.
fn lending_limits(s: &Scenario) -> Vec<String> {
    let queue = s.get("ClusterQueue", SLACK);
    let mut limits = Vec::new();
    for flavor in items(&queue["spec"]["resourceGroups"]).iter().flat_map(|group| items(&group["flavors"])) {
        for quota in items(&flavor["resources"]).iter().filter(|quota| !quota["lendingLimit"].is_null()) {
            let limit = quota["lendingLimit"].to_string().replace('"', "");
            limits.push(format!("{} {}={limit}", text(&flavor["name"]), text(&quota["name"])));
        }
    }
    limits
}

#[track_caller]
fn wait_for_limits(s: &Scenario, expected: &[&str]) {
    s.wait_until(&format!("the lending limits {expected:?}"), || lending_limits(s) == expected);
}

/// Two GPU models, and a second resource group whose flavor matches every node.
fn create_slack_queue(s: &Scenario) {
    let quota = |flavor: &str, resource: &str, amount: u32| json!({"name": flavor, "resources": [{"name": resource, "nominalQuota": amount}]});
    let groups = json!([
        {"coveredResources": [names::GPU], "flavors": [quota("small", names::GPU, 6), quota("large", names::GPU, 20)]},
        {"coveredResources": ["cpu"], "flavors": [quota("any", "cpu", 200)]},
    ]);
    s.create(resource_flavor("any", json!({})));
    for (model, gpus) in [("small", 4), ("large", 8)] {
        s.create(resource_flavor(model, json!({"model": model})));
        for number in 1..=2 {
            s.add_node(node(&format!("{model}-{number}"), gpus).labelled("model", model));
        }
    }
    s.create(cluster_queue(SLACK, &[]).with("/spec/cohortName", "everyone").with("/spec/resourceGroups", groups));
}

#[test]
fn each_node_is_charged_to_its_own_flavor_in_every_resource_group() {
    let options = options().kueue(KueueOptions::external()).config(json!({"appwrapper": {"slackQueueName": SLACK}}));
    let s = Scenario::with_nodes(&Cluster::private(options), 0);
    create_slack_queue(&s);

    // WARN leaves a node usable.
    s.set_gpu_health("small-1", "WARN");
    s.set_gpu_health("large-1", "EVICT");
    wait_for_limits(&s, &["large nvidia.com/gpu=12"]);

    s.set_gpu_health("small-1", "TESTING");
    wait_for_limits(&s, &["small nvidia.com/gpu=2", "large nvidia.com/gpu=12"]);

    s.set_cordoned("small-2", true);
    wait_for_limits(&s, &["small nvidia.com/gpu=0", "large nvidia.com/gpu=12", "any cpu=136"]);

    // A node that is both flagged and unreachable counts once.
    s.kubelet().take_node_down("large-1").unwrap();
    wait_for_limits(&s, &["small nvidia.com/gpu=0", "large nvidia.com/gpu=12", "any cpu=72"]);

    s.kubelet().remove_node("large-1").unwrap();
    s.set_cordoned("small-2", false);
    s.set_gpu_health("small-1", "PASS");
    wait_for_limits(&s, &[]);

    // A flag that flaps costs one write in two seconds, however long the flips take.
    let generation = || s.get("ClusterQueue", SLACK)["metadata"]["generation"].as_u64().unwrap();
    let (began, before) = (std::time::Instant::now(), generation());
    ["TESTING", "PASS"].repeat(20).iter().for_each(|verdict| s.set_gpu_health("small-1", verdict));
    s.set_gpu_health("large-2", "TESTING");
    wait_for_limits(&s, &["large nvidia.com/gpu=12"]);
    let writes = generation() - before;
    assert!(writes <= began.elapsed().as_secs() / 2 + 2, "{writes} writes in {:?}", began.elapsed());

    // A queue that stops being the slack queue while no operator runs is cleared too.
    s.cluster().operator().stop().unwrap();
    s.cluster().operator().configure(json!({"appwrapper": {"slackQueueName": "another"}})).unwrap();
    s.cluster().operator().start_replica().unwrap();
    wait_for_limits(&s, &[]);
}
