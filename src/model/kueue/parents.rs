//! Other queued jobs, whose quota covers any AppWrapper that they control.
//!
//! Kueue knows which kinds it manages from its own configuration. From outside, the sign is that a job has a Workload.

use std::collections::HashMap;

use super::names::{ADMITTED, EVICTED, FINISHED};
use crate::api::condition::Conditions;
use crate::api::meta::Meta;

/// What one Workload says about the job that controls it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ParentAdmission {
    job_uid: String,
    may_run: bool,
}

impl ParentAdmission {
    pub fn new(workload: &Meta, conditions: &Conditions) -> Option<Self> {
        let may_run = conditions.is_true(ADMITTED) && !conditions.is_true(EVICTED) && !conditions.is_true(FINISHED);
        Some(Self { job_uid: workload.controller()?.uid.clone(), may_run })
    }
}

#[derive(Debug, Default)]
struct Tally {
    workloads: i32,
    running: i32,
}

/// By the job's UID.
#[derive(Debug, Default)]
pub(crate) struct Parents(HashMap<String, Tally>);

impl Parents {
    pub fn update(&mut self, old: Option<&ParentAdmission>, new: Option<&ParentAdmission>) {
        for (admission, step) in [(old, -1), (new, 1)] {
            let Some(admission) = admission else { continue };
            let tally = self.0.entry(admission.job_uid.clone()).or_default();
            tally.workloads += step;
            tally.running += step * i32::from(admission.may_run);
            if tally.workloads == 0 {
                self.0.remove(&admission.job_uid);
            }
        }
    }

    /// Whether the job that controls `child` is admitted; None if no queued job controls it.
    pub(crate) fn admit(&self, child: &Meta) -> Option<bool> {
        self.0.get(&child.controller()?.uid).map(|tally| tally.running > 0)
    }
}
