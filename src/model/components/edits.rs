//! The fields of a template that may change after its submission. None of them bears on quota.

use serde_json::Value;

use crate::api::appwrapper::Template;
use crate::util::json::normalized;

/// The default pull policy follows the image's tag, so a Workload's changes with it.
const OF_CONTAINER: &[&str] = &["image", "imagePullPolicy", "command", "args", "env", "envFrom"];
const OF_CONFIG_MAP: &[&str] = &["data", "binaryData"];

/// Gives `onto` the editable fields of `from`, wherever that has their container. None removes them.
fn carry(onto: &mut Value, from: Option<&Value>, fields: &[&str]) {
    match onto {
        Value::Array(list) => {
            let pairs = list.iter_mut().enumerate().map(|(index, item)| (item, from.map(|from| &from[index])));
            pairs.for_each(|(item, from)| carry(item, from, fields));
        }
        Value::Object(map) if from.is_none_or(Value::is_object) => {
            for field in fields {
                match from.and_then(|from| from.get(field)) {
                    Some(value) => map.insert((*field).into(), value.clone()),
                    None => map.remove(*field),
                };
            }
            for (key, member) in map.iter_mut().filter(|(key, _)| !fields.contains(&key.as_str())) {
                let runs = ["containers", "initContainers", "trainer"].contains(&key.as_str());
                carry(member, from.map(|from| &from[key]), if runs { OF_CONTAINER } else { &[] });
            }
        }
        _ => {}
    }
}

fn carried(mut onto: Value, from: Option<&Value>) -> Value {
    let is_config_map = onto["apiVersion"] == "v1" && onto["kind"] == "ConfigMap";
    carry(&mut onto, from, if is_config_map { OF_CONFIG_MAP } else { &[] });
    onto
}

/// A resource or a pod's spec, without its editable fields.
pub(crate) fn skeleton(value: &Value) -> Value {
    carried(normalized(value), None)
}

pub(crate) fn differ_only_by_edits(one: &Template, other: &Template) -> bool {
    one.parse().is_ok_and(|one| other.parse().is_ok_and(|other| skeleton(&one) == skeleton(&other)))
}

/// `onto` with the editable fields of `from`. Its text stays if that changes nothing.
pub(crate) fn graft(onto: &Template, from: &Template) -> Template {
    let grafted = onto.parse().and_then(|onto| Ok(Template::new(&carried(onto, Some(&from.parse()?)))));
    grafted.ok().filter(|grafted| !grafted.means_the_same_as(onto)).unwrap_or_else(|| onto.clone())
}

#[test]
fn only_what_a_container_runs_and_a_config_maps_data_are_editable() {
    use serde_json::json;

    let container = json!({"name": "main", "image": "a", "args": ["x"], "resources": {"limits": {"cpu": 1}}});
    let job = json!({"kind": "Job", "data": 1, "spec": {"parallelism": 2, "trainer": {"numNodes": 2}, "containers": [container]}});
    let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}});
    let containers = |field: &str, value: Value| {
        let mut changed = container.clone();
        changed[field] = value;
        json!({"spec": {"containers": [changed]}})
    };
    let cases = [
        (&job, containers("image", "b".into()), true),
        (&job, containers("args", Value::Null), true),
        (&job, containers("env", json!([{"name": "A"}])), true),
        (&job, json!({"spec": {"trainer": {"command": ["b"]}}}), true),
        (&map, json!({"data": {"a": "b"}}), true),
        (&job, containers("resources", json!({"limits": {"cpu": 2}})), false),
        (&job, containers("name", "other".into()), false),
        (&job, json!({"spec": {"containers": [container, container]}}), false),
        (&job, json!({"spec": {"trainer": {"numNodes": 3}}}), false),
        (&job, json!({"spec": {"parallelism": 3}}), false),
        (&job, json!({"data": 2}), false),
    ];
    for (before, patch, is_edit) in cases {
        let mut after = before.clone();
        json_patch::merge(&mut after, &patch);
        let [before, after] = [before, &after].map(Template::new);
        assert_eq!(differ_only_by_edits(&before, &after), is_edit, "{patch}");
        assert_eq!(graft(&before, &after).means_the_same_as(&after), is_edit, "{patch}");
    }
}
