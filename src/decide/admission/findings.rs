//! Everything that is wrong with an AppWrapper, so that one answer can say it all.

use std::fmt::Display;

use crate::model::components::references::Reference;
use crate::util::text::one_line;

/// Of refusals, and of warnings. Past it, nobody reads on.
pub(super) const MOST_SHOWN: usize = 30;

#[derive(Debug, Default)]
pub(crate) struct Findings {
    pub refusals: Vec<Refusal>,
    pub warnings: Vec<String>,
    /// Misspelt, unless the cluster is newer than our types.
    pub unknown_fields: Vec<UnknownField>,
    /// The first component of each distinct kind. Only the cluster can say more about them.
    pub kinds: Vec<WrappedKind>,
    /// By field, the runtimes without which a component's pods are not known.
    pub lacking_runtimes: Vec<(String, Reference)>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Refusal {
    pub field: String,
    pub problem: String,
}

#[derive(Debug, PartialEq)]
pub(crate) struct WrappedKind {
    pub field: String,
    pub api_version: String,
    pub kind: String,
}

#[derive(Debug)]
pub(crate) struct UnknownField {
    pub field: String,
    /// The names that lead to it from the pod's spec.
    pub steps: Vec<String>,
}

impl Findings {
    pub fn refuse(&mut self, field: impl Display, problem: impl Display) {
        if self.refusals.len() < MOST_SHOWN {
            let (field, problem) = (one_line(&field.to_string(), 300), one_line(&problem.to_string(), 500));
            self.refusals.push(Refusal { field, problem });
        }
    }

    pub fn warn(&mut self, field: impl Display, problem: impl Display) {
        self.warn_of([format!("{field}: {problem}")]);
    }

    pub fn warn_of(&mut self, warnings: impl IntoIterator<Item = String>) {
        let room = MOST_SHOWN.saturating_sub(self.warnings.len());
        self.warnings.extend(warnings.into_iter().take(room).map(|warning| one_line(&warning, 500)));
    }
}
