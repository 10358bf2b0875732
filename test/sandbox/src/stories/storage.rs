//! A stand-in for a default storage class.

use anyhow::Result;
use serde_json::{Value, json};

use crate::Cluster;
use crate::api::Api;
use crate::manifests::{Edit, object};
use crate::object::Object;
use crate::real_nodes::SHARED_FOLDER;

/// Gives each new claim in a namespace, or with "" in all, a volume. Only on real nodes does it store anything.
pub fn provide_volumes(cluster: &Cluster, namespace: &str) -> Result<()> {
    let ((sender, claims), api, has_binder) =
        (std::sync::mpsc::channel(), cluster.api().clone(), cluster.has_real_nodes());
    std::thread::spawn(move || claims.iter().for_each(|claim| drop(provide(&api, &claim, has_binder))));
    cluster.follow("PersistentVolumeClaim", namespace, move |claim| drop(sender.send(claim.clone())))
}

fn provide(api: &Api, claim: &Value, has_binder: bool) -> Result<()> {
    if !claim["spec"]["volumeName"].is_null() {
        return Ok(());
    }
    let (kind, namespace, volume) = (claim.kind(), claim.namespace(), format!("pvc-{}", claim.uid()));
    let spec = json!({
        "accessModes": claim["spec"]["accessModes"],
        "capacity": claim["spec"]["resources"]["requests"],
        "claimRef": {"namespace": namespace, "name": claim.name(), "uid": claim.uid()},
        "hostPath": {"path": format!("{SHARED_FOLDER}/{volume}"), "type": "DirectoryOrCreate"},
    });
    api.create(&object("v1", "PersistentVolume", &volume, spec))?;
    if !has_binder {
        let bound = json!({"spec": {"volumeName": volume}}).annotated("pv.kubernetes.io/bind-completed", "yes");
        api.patch(kind, namespace, claim.name(), &bound)?;
        api.patch_status(kind, namespace, claim.name(), &json!({"phase": "Bound"}))?;
    }
    Ok(())
}
