//! From a Workload's admission to the AppWrapper's `podSetInfos`.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::json;

use super::catalog::{Catalog, Kind};
use super::workload::{Assignment, PodSetPrint, Workload};
use crate::api::Strings;
use crate::api::appwrapper::{PodSetInfo, SchedulingGate};
use crate::model::error::Unusable;
use crate::util::text::is_dns_label;

/// One entry for each pod set of the Workload, in its order.
pub(crate) fn pod_set_infos(workload: &Workload, catalog: &Catalog) -> Result<Vec<PodSetInfo>, Unusable> {
    let assignments = workload.status.admission.as_ref().map_or(&[][..], |admission| &admission.pod_set_assignments);
    if assignments.len() != workload.pod_sets.len() {
        let (found, expected) = (assignments.len(), workload.pod_sets.len());
        return Err(Unusable::ForGood(format!("the admission has {found} assignments for {expected} pod sets")));
    }
    workload
        .pod_sets
        .iter()
        .zip(assignments)
        .map(|(pod_set, assignment)| info(workload, pod_set, assignment, catalog))
        .collect()
}

fn info(
    workload: &Workload,
    pod_set: &PodSetPrint,
    assignment: &Assignment,
    catalog: &Catalog,
) -> Result<PodSetInfo, Unusable> {
    let mut info = PodSetInfo::default();
    for name in BTreeSet::from_iter(assignment.flavors.values()) {
        let flavor = catalog.get(Kind::ResourceFlavor, name);
        let flavor = flavor.ok_or_else(|| Unusable::ForNow(format!("the ResourceFlavor {name:?} does not exist")))?;
        let of_flavor = PodSetInfo::deserialize(
            json!({"nodeSelector": flavor["nodeLabels"], "tolerations": flavor["tolerations"]}),
        );
        let of_flavor = of_flavor.map_err(|error| Unusable::ForNow(format!("the ResourceFlavor {name:?}: {error}")))?;
        for (key, value) in of_flavor.node_selector {
            info.node_selector.entry(key).or_insert(value);
        }
        info.tolerations.extend(of_flavor.tolerations);
    }

    let cluster_queue = workload.status.admission.as_ref().map(|admission| &admission.cluster_queue);
    let labels = [
        ("podset", Some(&pod_set.name)),
        ("local-queue-name", Some(&workload.queue_name).filter(|name| name.len() <= 63)),
        ("cluster-queue-name", cluster_queue.filter(|name| is_dns_label(name))),
    ];
    info.labels =
        labels.into_iter().filter_map(|(key, value)| Some((format!("kueue.x-k8s.io/{key}"), value?.clone()))).collect();
    if workload.metadata.is_workers_copy() {
        info.labels.insert("kueue.x-k8s.io/multikueue-worker-workload-pod".into(), "true".into());
    }
    info.annotations.insert("kueue.x-k8s.io/workload".into(), workload.metadata.name.clone());
    if assignment.topology_assignment.is_some() {
        info.scheduling_gates.push(SchedulingGate { name: "kueue.x-k8s.io/topology".into() });
        if !pod_set.names_a_topology_level {
            info.annotations.insert("kueue.x-k8s.io/podset-unconstrained-topology".into(), "true".into());
        }
    }

    for check in &workload.status.admission_checks {
        for update in check.pod_set_updates.iter().filter(|update| update.name == pod_set.name) {
            add(&mut info, &update.additions)
                .map_err(|clash| Unusable::ForGood(format!("the admission check {:?} {clash}", check.name)))?;
        }
    }
    Ok(info)
}

fn add(info: &mut PodSetInfo, more: &PodSetInfo) -> Result<(), String> {
    let add_all = |present: &mut Strings, entries: &Strings| {
        entries.iter().try_for_each(|(key, value)| match present.entry(key.clone()).or_insert_with(|| value.clone()) {
            kept if kept == value => Ok(()),
            kept => Err(format!("sets {key} to {value:?}, which is already {kept:?}")),
        })
    };
    add_all(&mut info.labels, &more.labels)?;
    add_all(&mut info.annotations, &more.annotations)?;
    add_all(&mut info.node_selector, &more.node_selector)?;
    for toleration in &more.tolerations {
        if !info.tolerations.contains(toleration) {
            info.tolerations.push(toleration.clone());
        }
    }
    Ok(())
}
