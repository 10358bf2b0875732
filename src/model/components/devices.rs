//! Devices that pods get by claim, counted as the resources that health rules name.
//!
//! Only the claim says what they are, so an annotation on the pod template repeats that for all who read the pod.

use serde_json::{Value, json};

use super::kinds::Kinds;
use super::references::{Kind, Reference};
use super::{pod_sets, requests};
use crate::api::Strings;
use crate::api::appwrapper::AppWrapper;
use crate::api::names::CLAIMED_DEVICES;
use crate::api::quantity::{Quantity, Resources};
use crate::util::json::{items, map_at, text};

/// All of an AppWrapper's GPUs, of any vendor, whether they are asked for as a resource or by claim.
pub(crate) fn gpus(appwrapper: &AppWrapper, kinds: &Kinds) -> Quantity {
    let components = pod_sets::parse_all(appwrapper, kinds).unwrap_or_default();
    let pods = components.iter().flat_map(pod_sets::Parsed::pod_templates);
    let amounts = pods.flat_map(|(set, pod)| of_pod(pod).into_iter().map(|(name, each)| (name, each * set.count())));
    amounts.filter(|(name, _)| name.ends_with("/gpu")).fold(Quantity::ZERO, |sum, (_, amount)| sum + amount)
}

/// What one pod asks for, claims included.
pub(crate) fn of_pod(pod_template: &Value) -> Resources {
    let mut amounts = requests::effective(&pod_template["spec"]);
    requests::add(&mut amounts, &claimed(pod_template));
    amounts
}

pub(super) fn is_used(pod_template: &Value, resource: &str) -> bool {
    requests::uses(&pod_template["spec"], resource) || claimed(pod_template).contains_key(resource)
}

/// An amount of 0 is a device that the pod shares, or may get in place of another.
fn claimed(pod_template: &Value) -> Resources {
    let annotation = pod_template["metadata"]["annotations"][CLAIMED_DEVICES].as_str();
    annotation.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
}

pub(super) fn annotate(pod_template: &mut Value, classes: &Strings, mut find: impl FnMut(Reference) -> Option<Value>) {
    let mut amounts = Resources::new();
    for claim in items(&pod_template["spec"]["resourceClaims"]) {
        let (kind, name, spec) = match claim["resourceClaimTemplateName"].as_str() {
            Some(name) => (Kind::ResourceClaimTemplate, name, "/spec/spec/devices/requests"),
            None => (Kind::ResourceClaim, text(&claim["resourceClaimName"]), "/spec/devices/requests"),
        };
        let found = find(Reference { kind, name: name.to_owned() }).unwrap_or_default();
        for request in found.pointer(spec).map_or(&[][..], items) {
            let choices = request.get("exactly").into_iter().chain(items(&request["firstAvailable"]));
            for (rank, choice) in choices.enumerate() {
                let Some(resource) = classes.get(text(&choice["deviceClassName"])) else { continue };
                let is_own = rank == 0 && kind == Kind::ResourceClaimTemplate;
                let count = if is_own { choice["count"].as_i64().unwrap_or(1).clamp(0, i32::MAX.into()) } else { 0 };
                requests::add(&mut amounts, &[(resource.clone(), Quantity::ONE * count)].into());
            }
        }
    }
    if !amounts.is_empty() {
        let annotations = map_at(pod_template, &["metadata", "annotations"]);
        annotations.insert(CLAIMED_DEVICES.into(), json!(amounts).to_string().into());
    } else if let Some(Value::Object(annotations)) = pod_template.pointer_mut("/metadata/annotations") {
        annotations.remove(CLAIMED_DEVICES);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn claims_count_as_the_resource_of_their_class() {
        let of = |class: &str, count: Option<u32>| json!({"deviceClassName": class, "count": count});
        let (own, shared) = (json!({"resourceClaimTemplateName": "a"}), json!({"resourceClaimName": "a"}));
        let cases = [
            (json!([own]), json!([{"exactly": of("gpus", None)}]), json!({"a/gpu": "1"})),
            (json!([own, own]), json!([{"exactly": of("gpus", Some(4))}]), json!({"a/gpu": "8"})),
            (json!([own]), json!([{"exactly": of("nics", Some(4))}]), json!({})),
            (
                json!([own]),
                json!([{"firstAvailable": [of("gpus", Some(2)), of("gpus", Some(4))]}]),
                json!({"a/gpu": "2"}),
            ),
            (json!([own]), json!([{"firstAvailable": [of("nics", None), of("gpus", None)]}]), json!({"a/gpu": "0"})),
            (json!([shared]), json!([{"exactly": of("gpus", Some(4))}]), json!({"a/gpu": "0"})),
            (json!([{"resourceClaimTemplateName": "missing"}]), json!([{"exactly": of("gpus", None)}]), json!({})),
        ];
        for (claims, requests, expected) in cases {
            let stale = json!({CLAIMED_DEVICES: r#"{"a/gpu": "99"}"#});
            let mut pod = json!({"metadata": {"annotations": stale}, "spec": {"resourceClaims": claims}});
            let spec = json!({"devices": {"requests": requests}});
            annotate(&mut pod, &[("gpus".to_owned(), "a/gpu".to_owned())].into(), |reference| {
                let spec = if reference.kind == Kind::ResourceClaim { spec.clone() } else { json!({"spec": spec}) };
                (reference.name == "a").then(|| json!({"spec": spec}))
            });
            assert_eq!(json!(of_pod(&pod)), expected, "{claims} {requests}");
            assert_eq!(is_used(&pod, "a/gpu"), expected != json!({}));
        }
    }

    #[test]
    fn an_appwrappers_gpus_are_those_of_every_pod_by_either_way() {
        let container = json!({"resources": {"limits": {"amd.com/gpu": 1, "cpu": 5}}});
        let claimed = json!({"annotations": {CLAIMED_DEVICES: r#"{"nvidia.com/gpu": "2"}"#}});
        let spec = json!({"parallelism": 3, "template": {"metadata": claimed, "spec": {"containers": [container]}}});
        let job = json!({"apiVersion": "batch/v1", "kind": "Job", "spec": spec});
        let appwrapper = json!({"metadata": {}, "spec": {"components": [{"template": job}]}});
        assert_eq!(gpus(&serde_json::from_value(appwrapper).unwrap(), &Kinds::new(&[])), Quantity::ONE * 9);
    }
}
