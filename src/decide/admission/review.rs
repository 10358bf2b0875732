//! A webhook's answer to an AppWrapper as it arrives, as far as that needs no request to the cluster.

use serde_json::Value;

use super::findings::Findings;
use super::mutate::{Mutator, Requester};
use super::{edits, generated, grants, limits, patch, queueing, quota, spares, validate};
use crate::api::appwrapper::AppWrapper;
use crate::api::meta::Meta;
use crate::config::policy::Policy;
use crate::config::settings::Mode;
use crate::decide::kueue::defaults;
use crate::model::components::references::References;
use crate::model::components::trials::Trials;
use crate::model::kueue::catalog::Catalog;
use crate::model::ruleset::Ruleset;
use crate::util::text::one_line;

/// Trials are held parsed while the cluster answers, which takes many times this in memory.
const MOST_TRIED_BYTES: usize = 64 << 10;

#[derive(Clone, Copy)]
pub(crate) enum Hook {
    Mutating,
    Validating,
}

pub(crate) enum Outcome {
    /// The object is past a limit, or is no AppWrapper.
    Unreadable(String),
    Patch(Vec<Value>),
    Findings(Submission, Findings),
}

/// All that the remaining checks need of an AppWrapper, which can be large.
#[derive(Default)]
pub(crate) struct Submission {
    pub name: String,
    pub namespace: String,
    pub is_ours: bool,
    /// Only a new AppWrapper of ours that is small and has drawn no refusal has any.
    pub trials: Trials,
}

pub(crate) struct Reviewer<'a> {
    pub rules: &'a Ruleset,
    pub mode: Option<Mode>,
    pub catalog: &'a Catalog,
    pub has_queued_parent: &'a dyn Fn(&Meta) -> bool,
    pub policy_of: &'a dyn Fn(&Meta) -> Policy,
    pub requester: Requester<'a>,
    /// The source of a generated name.
    pub seed: u64,
    /// If any is left unread, the outcome does not count.
    pub references: &'a mut References,
}

fn read(json: &str) -> Result<AppWrapper, String> {
    let read = serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json));
    read.map_err(|error| one_line(&format!("the AppWrapper cannot be read: {error}"), 500))
}

impl Reviewer<'_> {
    /// `stored` is None on creation.
    pub fn review(self, hook: Hook, namespace: &str, stored: Option<&str>, submitted: &str) -> Outcome {
        let old = match (stored.map(read).transpose(), hook) {
            (Ok(old), _) => old,
            (Err(_), Hook::Mutating) => return Outcome::Patch(Vec::new()),
            (Err(_), Hook::Validating) => {
                let findings = validate::on_update_of_unreadable(stored.unwrap_or_default(), submitted);
                let name = Meta::read(submitted).unwrap_or_default().name;
                return Outcome::Findings(Submission { name, ..Submission::default() }, findings);
            }
        };
        let mut new = match Self::read_within_limits(stored.zip(old.as_ref()), submitted) {
            Ok(new) => new,
            Err(problem) => return Outcome::Unreadable(problem),
        };
        namespace.clone_into(&mut new.metadata.namespace);
        match hook {
            // There may be no spec to patch, and validation has the better words for that.
            Hook::Mutating if new.spec.components.is_empty() => Outcome::Patch(Vec::new()),
            Hook::Mutating => Outcome::Patch(patch::between(&new, &self.mutate(old.as_ref(), &new))),
            Hook::Validating => {
                let (findings, is_ours) = (self.validate(old.as_ref(), &new), new.is_ours());
                let is_tried =
                    old.is_none() && is_ours && findings.refusals.is_empty() && submitted.len() <= MOST_TRIED_BYTES;
                let trials = if is_tried { Trials::of(&new, &self.rules.kinds) } else { Trials::default() };
                Outcome::Findings(
                    Submission { name: new.metadata.name, namespace: new.metadata.namespace, is_ours, trials },
                    findings,
                )
            }
        }
    }

    fn read_within_limits(stored: Option<(&str, &AppWrapper)>, submitted: &str) -> Result<AppWrapper, String> {
        let Some((stored, old)) = stored else { return limits::excess(submitted).map_or_else(|| read(submitted), Err) };
        let new = read(submitted)?;
        // A changed template is parsed in order to be compared.
        let changed =
            old.spec.components.iter().zip(&new.spec.components).filter(|(old, new)| old.template != new.template);
        let of_templates = changed.filter_map(|(_, new)| limits::excess(new.template.text())).next();
        let excess = of_templates.filter(|_| limits::excess(stored).is_none());
        excess.or_else(|| limits::excess_of_update(old, &new, submitted)).map_or(Ok(new), Err)
    }

    fn mutate(self, old: Option<&AppWrapper>, new: &AppWrapper) -> AppWrapper {
        let named = old.is_none().then(|| generated::named(new, self.seed)).flatten();
        let new = named.as_ref().unwrap_or(new);
        let mutator = Mutator {
            settings: &self.rules.settings,
            rules: &self.rules.health,
            mode: self.mode,
            catalog: self.catalog,
            has_queued_parent: (self.has_queued_parent)(&new.metadata),
            requester: self.requester,
        };
        let mut resolver = self.rules.resolver(&new.spec.components, self.references);
        match old {
            Some(old) => mutator.on_update(old, new, &mut resolver),
            None => mutator.on_create(new, &mut resolver),
        }
    }

    fn validate(&self, old: Option<&AppWrapper>, new: &AppWrapper) -> Findings {
        let on_create = || validate::on_create(new, &self.rules.kinds, self.catalog.most_pod_sets());
        let mut findings = old.map_or_else(on_create, |old| validate::on_update(old, new));
        match old {
            Some(old) if findings.refusals.is_empty() => {
                let edited = edits::edited(old, new);
                // What will run has changed, so it is checked as a new one is, and so are the editor's rights.
                if !edited.is_empty() {
                    findings = on_create();
                }
                edits::check(old, new, &edited, &self.rules.kinds, &mut findings);
            }
            Some(_) => {}
            None => generated::check(new, &mut findings),
        }
        let policy = (self.policy_of)(&new.metadata);
        grants::check(old, new, &policy, &mut findings);
        for (field, runtime) in std::mem::take(&mut findings.lacking_runtimes) {
            findings.refuse(field, format!("{runtime} does not exist; create it first"));
        }
        spares::check(old, new, &self.rules.kinds, &mut findings);
        let is_news = old.is_none_or(|old| old.metadata.annotations != new.metadata.annotations);
        let is_queued = defaults::is_queued(&new.metadata, &self.rules.settings, self.catalog);
        if let Some(mode) = self.mode.filter(|mode| *mode != Mode::Off && is_news && is_queued) {
            queueing::check(new, &policy, self.rules, mode, &mut findings);
            if old.is_none() {
                quota::check(new, &self.rules.kinds, self.catalog, &mut findings);
            }
        }
        if self.mode == Some(Mode::External) {
            for (field, problem) in defaults::label_problems(old, new, self.catalog) {
                findings.refuse(field, problem);
            }
        }
        findings
    }
}
