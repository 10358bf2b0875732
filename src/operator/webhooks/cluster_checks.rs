//! The part of validation that only the cluster can answer: kinds, permissions, and fields newer than our types.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{Mutex, OnceCell};
use tokio::time::Instant;

use crate::decide::admission::findings::{Findings, WrappedKind};
use crate::decide::admission::pod_fields::PodSchema;
use crate::decide::admission::review::Submission;
use crate::model::error::Result;
use crate::model::resource::Resource;
use crate::operator::cluster_io::ClusterIo;

const AUTHORIZATION: &str = "authorization.k8s.io/v1";
/// How long an answer is trusted. A missing right is what an admin is about to mend, so that is asked again sooner.
const GRANTED_FOR: Duration = Duration::from_secs(60);
const DENIED_FOR: Duration = Duration::from_secs(2);
const SCHEMA_FOR: Duration = Duration::from_secs(600);
/// Within the 10 s that the API server waits, so that the user gets a reason and not a time-out.
pub(super) const DEADLINE: Duration = Duration::from_secs(8);

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct User {
    pub username: String,
    pub uid: String,
    groups: Value,
    extra: Value,
    /// The request asks for a dry run under the name that the operator probes Kueue with.
    #[serde(skip)]
    pub may_be_probing: bool,
}

pub(super) struct ClusterChecks {
    io: Arc<ClusterIo>,
    own_name: OnceCell<Value>,
    /// Each entry says whether the operator may create a resource in a namespace, and until when that is trusted.
    own_rights: Mutex<HashMap<(Resource, String), (bool, Instant)>>,
    pod_schema: Mutex<Option<(Arc<PodSchema>, Instant)>>,
}

#[derive(Default)]
struct Answer {
    refusal: Option<String>,
    warning: Option<String>,
}

impl ClusterChecks {
    pub fn new(io: Arc<ClusterIo>) -> Self {
        Self { io, own_name: OnceCell::new(), own_rights: Mutex::default(), pod_schema: Mutex::default() }
    }

    pub async fn is_operator(&self, user: &User) -> bool {
        let ask = || self.io.cluster.review("authentication.k8s.io/v1", "SelfSubjectReview", Value::Null);
        self.own_name.get_or_try_init(ask).await.is_ok_and(|own| own["userInfo"]["username"] == user.username)
    }

    pub async fn complete(&self, findings: &mut Findings, submission: &Submission, user: &User) {
        let (kinds, deadline) = (std::mem::take(&mut findings.kinds), Instant::now() + DEADLINE);
        let checks = kinds.iter().map(|kind| tokio::time::timeout_at(deadline, self.check(kind, submission, user)));
        for (kind, answer) in kinds.iter().zip(futures::future::join_all(checks).await) {
            let answer =
                answer.map_err(|late| late.to_string()).and_then(|answer| answer.map_err(|error| error.to_string()));
            let Answer { refusal, warning } = answer.unwrap_or_else(|error| {
                let problem =
                    Some(format!("cannot check the kind {} and who may create it ({error}); try again", kind.kind));
                if self.io.rules().settings.user_rbac_admission_check {
                    Answer { refusal: problem, warning: None }
                } else {
                    Answer { refusal: None, warning: problem }
                }
            });
            refusal.into_iter().for_each(|problem| findings.refuse(&kind.field, problem));
            warning.into_iter().for_each(|problem| findings.warn(&kind.field, problem));
        }
        if !findings.unknown_fields.is_empty() {
            let schema = tokio::time::timeout_at(deadline, self.pod_schema()).await;
            schema.ok().and_then(Result::ok).unwrap_or_default().judge(findings);
        }
    }

    async fn check(&self, wrapped: &WrappedKind, submission: &Submission, user: &User) -> Result<Answer> {
        let (WrappedKind { api_version, kind, .. }, namespace) = (wrapped, &submission.namespace);
        let served = self.io.discovery.find(api_version, kind).await?;
        if served.as_ref().is_some_and(|served| !served.namespaced) {
            return Ok(Answer {
                refusal: Some(format!("{kind} is cluster-scoped; only namespaced resources can be wrapped")),
                warning: None,
            });
        }
        // Its CRD may arrive while the job is queued, so the user needs the right all the same, under its likely name.
        let resource = served.as_ref().map_or_else(
            || Resource::new(api_version, &likely_plural(api_version, kind)),
            |served| served.resource.clone(),
        );
        let name = format!("{}.{}", resource.plural, resource.group()).trim_end_matches('.').to_owned();
        let mut answer = Answer::default();
        if self.io.rules().settings.user_rbac_admission_check {
            let spec = json!({"user": user.username, "uid": user.uid, "groups": user.groups, "extra": user.extra, "resourceAttributes": creating(&resource, namespace)});
            if self.io.cluster.review(AUTHORIZATION, "SubjectAccessReview", spec).await?["allowed"] != true {
                answer.refusal = Some(format!(
                    "user {:?} may not create {name} in namespace {namespace:?}; ask an admin for that permission",
                    user.username
                ));
            }
        }
        // Another manager runs it elsewhere, or with rights of its own.
        if submission.is_ours && served.is_none() {
            answer.warning = Some(format!(
                "the cluster has no kind {kind} in {api_version}; the AppWrapper fails unless its CRD is installed before it starts"
            ));
        } else if submission.is_ours
            && !self.may_create(&resource, "").await
            && !self.may_create(&resource, namespace).await
        {
            answer.warning = Some(format!(
                "the operator may not create {name}, so the AppWrapper will fail; an admin must grant it create, get, list, watch and delete on {name}"
            ));
        }
        Ok(answer)
    }

    /// Only ever the ground for a warning, so a doubt counts as yes.
    async fn may_create(&self, resource: &Resource, namespace: &str) -> bool {
        let (mut rights, key) = (self.own_rights.lock().await, (resource.clone(), namespace.to_owned()));
        rights.retain(|_, (_, until)| *until > Instant::now());
        if let Some((allowed, _)) = rights.get(&key) {
            return *allowed;
        }
        let spec = json!({"resourceAttributes": creating(resource, namespace)});
        let Ok(status) = self.io.cluster.review(AUTHORIZATION, "SelfSubjectAccessReview", spec).await else {
            return true;
        };
        let allowed = status["allowed"] == true;
        rights.insert(key, (allowed, Instant::now() + if allowed { GRANTED_FOR } else { DENIED_FOR }));
        allowed
    }

    async fn pod_schema(&self) -> Result<Arc<PodSchema>> {
        let mut kept = self.pod_schema.lock().await;
        if let Some((schema, _)) = kept.as_ref().filter(|(_, until)| *until > Instant::now()) {
            return Ok(schema.clone());
        }
        let schema = Arc::new(serde_json::from_str(&self.io.cluster.read_path("/openapi/v3/api/v1").await?)?);
        Ok(kept.insert((schema, Instant::now() + SCHEMA_FOR)).0.clone())
    }
}

fn creating(resource: &Resource, namespace: &str) -> Value {
    json!({"verb": "create", "group": resource.group(), "resource": resource.plural, "namespace": namespace})
}

fn likely_plural(api_version: &str, kind: &str) -> String {
    let kind = kube::core::GroupVersionKind::gvk(crate::api::meta::group_of(api_version), "", kind);
    kube::core::ApiResource::from_gvk(&kind).plural
}
