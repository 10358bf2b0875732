//! What one check found.

use anyhow::Result;
use serde::Serialize;

use crate::plugin::output::describe;
use crate::plugin::session::{Session, is_forbidden};

pub(super) const REINSTALL: &str = "kubectl apply --server-side -k config/default (or your overlay, or helm upgrade)";

#[derive(Serialize)]
pub(super) struct Finding {
    pub result: Level,
    pub found: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mend: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Level {
    Ok,
    Warning,
    Failed,
    /// The user may not look.
    Unknown,
}

impl Finding {
    pub fn ok(found: impl Into<String>) -> Self {
        Self { result: Level::Ok, found: found.into(), mend: None }
    }

    pub fn warning(found: impl Into<String>, mend: impl Into<String>) -> Self {
        Self { result: Level::Warning, found: found.into(), mend: Some(mend.into()) }
    }

    pub fn failed(found: impl Into<String>, mend: impl Into<String>) -> Self {
        Self { result: Level::Failed, ..Self::warning(found, mend) }
    }

    pub fn of(checked: Result<Self>) -> Self {
        checked.unwrap_or_else(|error| match is_forbidden(&error) {
            true => {
                Self { result: Level::Unknown, ..Self::ok("you may not read what this needs; an admin can check it") }
            }
            false => Self { result: Level::Failed, ..Self::ok(describe(&error)) },
        })
    }
}

pub(super) fn log_command(session: &Session) -> String {
    format!("kubectl -n {} logs -l control-plane=controller-manager", session.operator_namespace)
}
