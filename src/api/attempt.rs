//! The current attempt, and the times that its graces and pauses run from.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Time;
use super::failure::Failure;
use crate::util::json::is_default;

/// One run of the workload: a deployment of the components, or a restart of the programs in their pods.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Attempt {
    /// Counts from 1, across retries, disruptions and preemptions.
    #[schemars(with = "i32")]
    pub number: i64,
    /// How often the templates had been edited when its pods were made.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "i32")]
    pub revision: i64,
    /// The attempt that made the pods, if this one is a restart in place.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "Option<i32>")]
    pub deployed_by: Option<i64>,
    /// From this time on, the agents keep their containers running after a crash, for a restart in place.
    #[serde(skip_serializing_if = "is_default")]
    pub restartable_from: Option<Time>,
    /// The nodes that spares have given up for the pods that are being replaced.
    #[serde(skip_serializing_if = "is_default")]
    pub spare_nodes: Vec<String>,
    /// When the attempt began.
    #[serde(skip_serializing_if = "is_default")]
    pub started_at: Option<Time>,
    /// When the components last moved on: they were created, began a stage, restarted or got past an obstacle.
    #[serde(skip_serializing_if = "is_default")]
    pub progressed_at: Option<Time>,
    /// Enough pods have run at some time in this attempt.
    #[serde(skip_serializing_if = "is_default")]
    pub was_ready: bool,
    /// When enough pods first ran.
    #[serde(skip_serializing_if = "is_default")]
    pub ready_at: Option<Time>,
    /// When enough pods last came to run, or ceased to.
    #[serde(skip_serializing_if = "is_default")]
    pub readiness_changed_at: Option<Time>,
    /// When the present trouble was noticed. The failure grace and the pause before a retry run from this time.
    #[serde(skip_serializing_if = "is_default")]
    pub troubled_at: Option<Time>,
    /// When the last component so far was seen to succeed, or the workload failed for good.
    #[serde(skip_serializing_if = "is_default")]
    pub concluded_at: Option<Time>,
    /// When the removal of the attempt's resources began.
    #[serde(skip_serializing_if = "is_default")]
    pub removal_began_at: Option<Time>,
    /// When the last of the attempt's resources had gone.
    #[serde(skip_serializing_if = "is_default")]
    pub removed_at: Option<Time>,
    /// The attempt's pods carry the AppWrapper's UID, so that pods without it are somebody else's.
    #[serde(skip_serializing_if = "is_default")]
    pub pods_are_stamped: bool,
    /// A finalizer holds the attempt's pods until their ends are stored, so work counts as finished only on a pod's word.
    #[serde(skip_serializing_if = "is_default")]
    pub pods_are_held: bool,
    /// The first sign of trouble, kept while a grace period runs because its pod may not last.
    #[serde(skip_serializing_if = "is_default")]
    pub first_failure: Option<Box<Failure>>,
    /// Present if the attempt's pods are to have agents.
    #[serde(skip_serializing_if = "is_default")]
    pub supervision: Option<Supervision>,
    /// The last output, while the job has been silent for far longer than ever before.
    #[serde(skip_serializing_if = "is_default")]
    pub silent_since: Option<Time>,
}

impl Attempt {
    /// A pod that was made under this number is one of the attempt's.
    pub fn has_pods_of(&self, number: i64) -> bool {
        (self.deployed_by.unwrap_or(self.number)..=self.number).contains(&number)
    }
}

/// The terms under which an attempt's ranks may run while they cannot reach the operator.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Supervision {
    /// Counts the changes of witnesses.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "i32")]
    pub epoch: i64,
    /// The indexes of the components whose pods are the gang.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "Vec<i32>")]
    pub gang: Vec<usize>,
    /// The UIDs of the pods whose agents vouch for the gang.
    #[serde(skip_serializing_if = "is_default")]
    pub witnesses: Vec<String>,
    /// The agent of every rank that was created up to this time has taken these terms.
    #[serde(skip_serializing_if = "is_default")]
    pub accepted_up_to: Option<Time>,
    /// One of the witnesses has vouched for no rank of this attempt after this time, and never will.
    #[serde(skip_serializing_if = "is_default")]
    pub closed_at: Option<Time>,
}
