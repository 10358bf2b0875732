//! The volume claims that a component's controller would make, and would delete with it at the end of each attempt.
//!
//! The operator makes them instead, and leaves the component only their names.

use serde_json::{Value, json};

use crate::api::meta::{Meta, group_of};
use crate::api::names::APPWRAPPER_LABEL;
use crate::util::json::{items, list_at, map_at, text};

pub(crate) const KIND: &str = "PersistentVolumeClaim";

/// The name in which the claims' names end. A generated one would differ in each attempt.
pub(crate) fn lasting_name<'a>(template: &'a Value, owner: &'a Meta) -> &'a str {
    template["metadata"]["name"].as_str().filter(|name| !name.is_empty()).unwrap_or(&owner.name)
}

/// Returns the claims to make before the resource.
pub(crate) fn take_out(resource: &mut Value, name: &str, owner: &Meta) -> Vec<Value> {
    match (group_of(text(&resource["apiVersion"])), text(&resource["kind"])) {
        ("jobset.x-k8s.io", "JobSet") => {
            let as_made = resource["spec"].clone();
            out_of_job_set(&mut resource["spec"], &as_made, name, owner)
        }
        ("batch.volcano.sh", "Job") => out_of_volcano_job(resource, name, owner),
        ("apps", "StatefulSet") => {
            tie_to_appwrapper(resource, owner);
            Vec::new()
        }
        _ => Vec::new(),
    }
}

/// `as_made` is the spec with all its patches, which may mount a claim that `spec` does not.
pub(super) fn out_of_job_set(spec: &mut Value, as_made: &Value, name: &str, owner: &Meta) -> Vec<Value> {
    let (policies, mut claims) = (map_at(spec, &[]).remove("volumeClaimPolicies").unwrap_or_default(), Vec::new());
    for policy in items(&policies) {
        for template in items(&policy["templates"]) {
            let volume = text(&template["metadata"]["name"]);
            let claim = claim(
                &format!("{volume}-{name}"),
                template,
                owner,
                policy["retentionPolicy"]["whenDeleted"] == "Retain",
            );
            let jobs = list_at(map_at(spec, &[]), "replicatedJobs").iter_mut().zip(items(&as_made["replicatedJobs"]));
            for (job, _) in jobs.filter(|(_, made)| mounts(&made["template"]["spec"]["template"]["spec"], volume)) {
                let source = json!({"name": volume, "persistentVolumeClaim": {"claimName": claim["metadata"]["name"]}});
                list_at(map_at(job, &["template", "spec", "template", "spec"]), "volumes").push(source);
            }
            claims.push(claim);
        }
    }
    claims
}

fn mounts(pod: &Value, volume: &str) -> bool {
    let containers = items(&pod["initContainers"]).iter().chain(items(&pod["containers"]));
    containers.flat_map(|container| items(&container["volumeMounts"])).any(|mount| mount["name"] == volume)
}

fn out_of_volcano_job(job: &mut Value, name: &str, owner: &Meta) -> Vec<Value> {
    let volumes = job.pointer_mut("/spec/volumes").and_then(Value::as_array_mut).into_iter().flatten().enumerate();
    let unnamed = volumes.filter(|(_, volume)| text(&volume["volumeClaimName"]).is_empty());
    let claims = unnamed.filter_map(|(position, volume)| {
        let spec = volume.as_object_mut()?.remove("volumeClaim")?;
        let claim = claim(&format!("volume-{position}-{name}"), &json!({"spec": spec}), owner, false);
        volume["volumeClaimName"] = claim["metadata"]["name"].clone();
        Some(claim)
    });
    claims.collect()
}

/// A StatefulSet makes a claim for each pod as it goes, and copies the template's owners to it.
fn tie_to_appwrapper(set: &mut Value, owner: &Meta) {
    let when_deleted = set.pointer_mut("/spec/persistentVolumeClaimRetentionPolicy/whenDeleted");
    if let Some(policy) = when_deleted.filter(|policy| *policy == "Delete") {
        *policy = "Retain".into();
        for template in list_at(map_at(set, &["spec"]), "volumeClaimTemplates") {
            list_at(map_at(template, &["metadata"]), "ownerReferences").push(owner.owner_reference());
        }
    }
}

fn claim(name: &str, template: &Value, owner: &Meta, is_retained: bool) -> Value {
    let (given, owners) = (&template["metadata"], Vec::from_iter((!is_retained).then(|| owner.owner_reference())));
    let metadata = json!({"name": name, "labels": given["labels"], "annotations": given["annotations"], "ownerReferences": owners});
    let mut claim = json!({"apiVersion": "v1", "kind": KIND, "metadata": metadata, "spec": template["spec"]});
    map_at(&mut claim, &["metadata", "labels"]).insert(APPWRAPPER_LABEL.into(), owner.name.as_str().into());
    claim
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The spec that is left, and each claim's name, size and number of owners.
    fn outcome(api_version: &str, kind: &str, spec: Value) -> (Value, Value) {
        let mut resource = json!({"apiVersion": api_version, "kind": kind, "spec": spec});
        let claims = take_out(&mut resource, "a", &Meta { uid: "aw".into(), ..Meta::default() });
        let facts = |it: &Value| {
            json!([it["metadata"]["name"], it["spec"]["size"], items(&it["metadata"]["ownerReferences"]).len()])
        };
        (resource["spec"].take(), claims.iter().map(facts).collect())
    }

    #[test]
    fn a_job_set_mounts_the_claims_where_its_controller_would() {
        let job = |pod: Value| json!({"template": {"spec": {"template": {"spec": pod}}}});
        let mounting = json!({"initContainers": [{"volumeMounts": [{"name": "data"}]}]});
        let policy = |name, end| json!({"templates": [{"metadata": {"name": name}, "spec": {"size": 1}}], "retentionPolicy": {"whenDeleted": end}});
        let policies = [policy("data", None), policy("model", Some("Retain"))];
        let spec = json!({"replicatedJobs": [job(mounting.clone()), job(json!({}))], "volumeClaimPolicies": policies});
        let mut mounted = mounting;
        mounted["volumes"] = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data-a"}}]);
        assert_eq!(
            outcome("jobset.x-k8s.io/v1alpha2", "JobSet", spec),
            (json!({"replicatedJobs": [job(mounted), job(json!({}))]}), json!([["data-a", 1, 1], ["model-a", 1, 0]]))
        );
    }

    #[test]
    fn a_volcano_job_is_left_the_names_of_its_claims() {
        let spec =
            json!({"volumes": [{"volumeClaimName": "shared"}, {"mountPath": "/out", "volumeClaim": {"size": 2}}]});
        let named =
            json!({"volumes": [{"volumeClaimName": "shared"}, {"mountPath": "/out", "volumeClaimName": "volume-1-a"}]});
        assert_eq!(outcome("batch.volcano.sh/v1alpha1", "Job", spec), (named, json!([["volume-1-a", 2, 1]])));
    }

    #[test]
    fn a_stateful_sets_claims_go_with_the_appwrapper_only_if_they_would_go_with_the_set() {
        for (when_deleted, owner) in [("Delete", json!("aw")), ("Retain", Value::Null)] {
            let spec = json!({"persistentVolumeClaimRetentionPolicy": {"whenDeleted": when_deleted}, "volumeClaimTemplates": [{}]});
            let (spec, _) = outcome("apps/v1", "StatefulSet", spec);
            assert_eq!(spec["persistentVolumeClaimRetentionPolicy"]["whenDeleted"], "Retain");
            assert_eq!(spec["volumeClaimTemplates"][0]["metadata"]["ownerReferences"][0]["uid"], owner);
        }
    }
}
