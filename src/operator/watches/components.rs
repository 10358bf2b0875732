//! One watch for each wrapped kind in use, begun when it is first needed.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use crate::api::appwrapper::AppWrapper;
use crate::api::names;
use crate::client::cache::{Cache, Subject};
use crate::client::requests::Result;
use crate::model::components::object::Object;
use crate::model::resource::Resource;
use crate::operator::context::Context;
use crate::util::lock;

#[derive(Default)]
pub(crate) struct Components(Mutex<HashMap<Resource, Arc<Cache<Object>>>>);

impl Components {
    pub fn cache(&self, resource: &Resource) -> Option<Arc<Cache<Object>>> {
        lock(&self.0).get(resource).cloned()
    }

    /// Returns whether every component that may exist is covered by a filled cache. Bare Pods are, by the pods' cache.
    pub async fn watch_all(&self, context: &Context, appwrapper: &AppWrapper) -> Result<bool> {
        let mut all_watched = true;
        let deployed = appwrapper
            .status
            .component_status
            .iter()
            .filter(|_| appwrapper.status.is_deployed() && appwrapper.is_ours());
        for component in deployed.filter(|component| !component.is_pod()) {
            let served = context.discovery.find(&component.api_version, &component.kind).await?;
            if let Some(served) = served.filter(|served| served.namespaced) {
                let cache = lock(&self.0)
                    .entry(served.resource)
                    .or_insert_with_key(|resource| watch(context, resource, &component.kind))
                    .clone();
                all_watched &= cache.settled().await;
            }
        }
        Ok(all_watched)
    }
}

fn watch(context: &Context, resource: &Resource, kind: &str) -> Arc<Cache<Object>> {
    let size = context
        .metrics
        .cached_objects
        .with_label_values(&[format!("{kind}.{}", resource.group()).trim_end_matches('.')]);
    let subject = Subject::all(resource.clone()).labelled(names::APPWRAPPER_LABEL).counted(size);
    let (api_version, kind, kinds, index) =
        (resource.api_version.clone(), kind.to_owned(), context.kinds.clone(), context.index.clone());
    let read = move |json: &str| Object::read(json, &api_version, &kind, &kinds);
    Arc::new(Cache::watch(&context.cluster, subject, read, move |change| index.object_changed(&change)))
}
