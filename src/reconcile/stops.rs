//! Reading the kubelets' events about pods that may have been told to stop.

use std::collections::BTreeMap;

use super::io::Io;
use crate::model::error::Result;
use crate::model::pods::stops::{EVENT_REASONS, KubeletEvent};
use crate::model::request::{Collection, Query, Selection};
use crate::model::resource;

/// By pod. The API server reads a namespace's events whatever the selector, so one list serves a whole gang.
pub(super) async fn events(
    io: &impl Io,
    namespace: &str,
    uids: &[String],
) -> Result<BTreeMap<String, Vec<KubeletEvent>>> {
    let mut by_pod = BTreeMap::from_iter(uids.iter().map(|uid| (uid.clone(), Vec::new())));
    for reason in EVENT_REASONS {
        let selection = Selection::by_fields(namespace, &format!("reason={reason},involvedObject.kind=Pod"));
        let wanted = |json: &str| {
            let event: KubeletEvent = serde_json::from_str(json)?;
            Ok(by_pod.contains_key(&event.involved_object.uid).then(|| Box::new(event)))
        };
        let found = io.read(Query::List(Collection::Unwatched(resource::events()), selection), wanted).await?;
        for event in found.into_iter().flatten() {
            by_pod.entry(event.involved_object.uid.clone()).or_default().push(*event);
        }
    }
    Ok(by_pod)
}
