//! The containers that KubeRay v1.8 adds to a cluster's pods. A stand-in for each is stored, so that Kueue counts it.

use serde_json::{Value, json};

use crate::util::json::{map_at, text};

const STAND_IN: &str = "stand-in-for-";

pub(super) fn add_stand_ins(resource: &mut Value) {
    remove_stand_ins(resource);
    let has_submitter = resource["spec"]["submissionMode"] == "SidecarMode";
    let Some(cluster) = cluster_in(resource) else { return };
    let or_default = |own: &Value, cpu: &str, memory: &str| {
        Some(own.clone()).filter(Value::is_object).unwrap_or(json!({"requests": {"cpu": cpu, "memory": memory}}))
    };
    let collector = cluster["historyServerOptions"].get("collectorOptions");
    let collector = collector.map(|options| ("collector", or_default(&options["resources"], "50m", "64Mi")));
    let autoscaler = (cluster["enableInTreeAutoscaling"] == true)
        .then(|| ("autoscaler", or_default(&cluster["autoscalerOptions"]["resources"], "500m", "512Mi")));
    let submitter = has_submitter.then(|| ("submitter", or_default(&Value::Null, "500m", "200Mi")));
    for (is_head, containers) in container_lists(cluster) {
        let of_head = autoscaler.iter().chain(&submitter).filter(|_| is_head);
        for (name, resources) in of_head.chain(&collector) {
            // A controller that does not take it out again must get a pod that runs.
            let (name, image) = (format!("{STAND_IN}{name}"), containers.first().map(|main| main["image"].clone()));
            containers
                .push(json!({"name": name, "image": image, "command": ["sleep", "infinity"], "resources": resources}));
        }
    }
}

pub(super) fn remove_stand_ins(resource: &mut Value) {
    for (_, containers) in cluster_in(resource).into_iter().flat_map(container_lists) {
        containers.retain(|container| !text(&container["name"]).starts_with(STAND_IN));
    }
}

fn cluster_in(resource: &mut Value) -> Option<&mut Value> {
    let places = ["/spec", "/spec/rayClusterSpec", "/spec/rayClusterConfig"];
    let place = places.into_iter().find(|at| resource.pointer(&format!("{at}/headGroupSpec")).is_some())?;
    resource.pointer_mut(place)
}

/// Each group's containers, and whether they are the head's.
fn container_lists(cluster: &mut Value) -> impl Iterator<Item = (bool, &mut Vec<Value>)> {
    let groups = map_at(cluster, &[]).iter_mut().flat_map(|(key, member)| match (key.as_str(), member) {
        ("headGroupSpec", head) => vec![(true, head)],
        ("workerGroupSpecs", Value::Array(workers)) => workers.iter_mut().map(|group| (false, group)).collect(),
        _ => Vec::new(),
    });
    groups
        .filter_map(|(is_head, group)| Some((is_head, group.pointer_mut("/template/spec/containers")?.as_array_mut()?)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::components::requests::effective;

    #[test]
    fn each_added_container_is_counted_once_and_never_created() {
        let own = json!({"resources": {"limits": {"cpu": 2}}});
        // What the job and its cluster say, and the CPUs of the head and of a worker.
        let cases = [
            (json!({}), json!({}), ["1", "1"]),
            (json!({}), json!({"enableInTreeAutoscaling": true}), ["1500m", "1"]),
            (json!({}), json!({"enableInTreeAutoscaling": true, "autoscalerOptions": own}), ["3", "1"]),
            (json!({"submissionMode": "SidecarMode"}), json!({"enableInTreeAutoscaling": true}), ["2", "1"]),
            (json!({}), json!({"historyServerOptions": {"collectorOptions": {}}}), ["1050m", "1050m"]),
        ];
        for (mut spec, mut cluster, expected) in cases {
            let group = json!({"template": {"spec": {"containers": [{"resources": {"limits": {"cpu": 1}}}]}}});
            (cluster["headGroupSpec"], cluster["workerGroupSpecs"]) = (group.clone(), json!([group]));
            spec["rayClusterSpec"] = cluster;
            let (submitted, mut job) = (json!({"spec": spec}), json!({"spec": spec}));
            add_stand_ins(&mut job);
            add_stand_ins(&mut job);
            let cluster = &job["spec"]["rayClusterSpec"];
            let groups = [&cluster["headGroupSpec"], &cluster["workerGroupSpecs"][0]];
            assert_eq!(groups.map(|it| effective(&it["template"]["spec"])["cpu"].to_string()), expected, "{spec}");
            remove_stand_ins(&mut job);
            assert_eq!(job, submitted);
        }
    }
}
