//! Which AppWrappers Kueue manages, and the rules that its webhook would apply to them.

use kube::core::{Selector, SelectorExt};
use serde::Deserialize;

use crate::api::Strings;
use crate::api::appwrapper::AppWrapper;
use crate::api::meta::Meta;
use crate::api::names::MULTIKUEUE;
use crate::config::settings::{Mode, Settings};
use crate::model::kueue::catalog::{Catalog, Kind};
use crate::model::kueue::names::{
    DEFAULT_PRIORITY_CLASS, PREBUILT_LABEL, PRIORITY_LABEL, QUEUE_LABEL, TIME_LIMIT_LABEL,
};
use crate::util::text::is_dns_subdomain;

const DEFAULT_QUEUE: &str = "default";

pub(crate) fn prebuilt_name(metadata: &Meta) -> Option<&str> {
    metadata.annotations.get(PREBUILT_LABEL).map(String::as_str).or(metadata.label(PREBUILT_LABEL))
}

fn is_labelled(metadata: &Meta) -> bool {
    metadata.label(QUEUE_LABEL).is_some_and(|queue| !queue.is_empty())
}

/// A queued AppWrapper must wait for a Workload's admission, where there is a job side.
pub(crate) fn is_queued(metadata: &Meta, settings: &Settings, catalog: &Catalog) -> bool {
    let labelled = is_labelled(metadata);
    match settings.kueue.managed_jobs_namespace_selector.clone().and_then(|selector| Selector::try_from(selector).ok())
    {
        _ if !labelled && !settings.kueue.manage_jobs_without_queue_name => false,
        // A namespace too new for the cache is held to quota rather than let through.
        Some(selector) => (catalog.get(Kind::Namespace, &metadata.namespace))
            .is_none_or(|labels| selector.matches(&Strings::deserialize(labels).unwrap_or_default())),
        None => labelled || !matches!(metadata.namespace.as_str(), "kube-system" | "kueue-system"),
    }
}

/// What a new AppWrapper gets: its queue and priority, its suspension, and MultiKueue as its manager. `mode` is None while unknown.
pub(crate) fn apply(appwrapper: &mut AppWrapper, mode: Option<Mode>, settings: &Settings, catalog: &Catalog) {
    let external = mode == Some(Mode::External);
    let metadata = &mut appwrapper.metadata;
    if !is_labelled(metadata) {
        let configured = Some(settings.default_queue_name.as_str()).filter(|queue| !queue.is_empty());
        let of_namespace =
            catalog.local_queue(&metadata.namespace, DEFAULT_QUEUE).filter(|_| external || mode.is_none());
        metadata
            .labels
            .extend(configured.or(of_namespace.map(|_| DEFAULT_QUEUE)).map(|queue| (QUEUE_LABEL.into(), queue.into())));
    }
    if catalog.defaults_priority && metadata.label(PRIORITY_LABEL).is_none_or(str::is_empty) {
        metadata.labels.insert(PRIORITY_LABEL.into(), DEFAULT_PRIORITY_CLASS.into());
    }
    // Kueue's own webhook does the same in built-in mode, but that answer may have just gone out of date.
    appwrapper.spec.suspend |= match mode {
        Some(Mode::Off) => false,
        // Only Kueue can tell whether an owner further up is queued, and it never resumes the child of one.
        Some(Mode::Builtin) => is_labelled(metadata) && metadata.controller().is_none(),
        Some(Mode::External) | None => is_queued(metadata, settings, catalog),
    };
    let remote =
        metadata.label(QUEUE_LABEL).is_some_and(|queue| catalog.leads_to_multikueue(&metadata.namespace, queue));
    if external && remote && appwrapper.is_ours() {
        appwrapper.spec.managed_by = Some(MULTIKUEUE.into());
    }
}

/// The labels and annotations that break Kueue's rules, each with what is wrong. `old` is None on creation.
pub(crate) fn label_problems(
    old: Option<&AppWrapper>,
    new: &AppWrapper,
    catalog: &Catalog,
) -> Vec<(String, &'static str)> {
    let before = |label| old.and_then(|old| old.metadata.label(label));
    let after = |label| new.metadata.label(label);
    let malformed = |label, is_valid: fn(&str) -> bool| {
        before(label) != after(label) && after(label).is_some_and(|value| !is_valid(value))
    };
    let changed = |label| old.is_some() && before(label) != after(label);
    let (was_suspended, is_suspended) = (old.is_none_or(|old| old.spec.suspend), new.spec.suspend);
    let has_default_queue = catalog.local_queue(&new.metadata.namespace, DEFAULT_QUEUE).is_some();

    const NAME: &str = "must be an object's name: lower-case letters, digits, '-' and '.'";
    const FROZEN: &str = "can be changed only while the AppWrapper is suspended";
    let rules = [
        (malformed(QUEUE_LABEL, |name| name.is_empty() || is_dns_subdomain(name)), QUEUE_LABEL, NAME),
        (malformed(PREBUILT_LABEL, is_dns_subdomain), PREBUILT_LABEL, NAME),
        (
            malformed(TIME_LIMIT_LABEL, |seconds| seconds.parse().is_ok_and(|seconds: i32| seconds > 0)),
            TIME_LIMIT_LABEL,
            "must be a whole number of seconds above 0",
        ),
        (changed(QUEUE_LABEL) && !is_suspended, QUEUE_LABEL, FROZEN),
        (
            changed(QUEUE_LABEL) && after(QUEUE_LABEL).is_none_or(str::is_empty) && has_default_queue,
            QUEUE_LABEL,
            "cannot be removed in a namespace that has a default LocalQueue",
        ),
        (changed(PREBUILT_LABEL) && !is_suspended, PREBUILT_LABEL, FROZEN),
        (changed(TIME_LIMIT_LABEL) && !(was_suspended && is_suspended), TIME_LIMIT_LABEL, FROZEN),
        (
            changed(PRIORITY_LABEL) && after(PRIORITY_LABEL).is_none(),
            PRIORITY_LABEL,
            "cannot be removed; name another class instead",
        ),
        (
            changed(PRIORITY_LABEL) && before(PRIORITY_LABEL).is_none() && !is_suspended,
            PRIORITY_LABEL,
            "can be added only while the AppWrapper is suspended",
        ),
    ];
    let broken = rules.into_iter().filter(|(broken, ..)| *broken);
    let of_labels = broken.map(|(_, label, problem)| (format!("metadata.labels[{label}]"), problem));

    // The annotation can hold a longer name than the label, and overrides it.
    let [before, after] = [old, Some(new)].map(|version| version?.metadata.annotations.get(PREBUILT_LABEL));
    let of_annotation = match after {
        _ if before == after => None,
        Some(name) if !is_dns_subdomain(name) => Some(NAME),
        _ => (old.is_some() && !is_suspended).then_some(FROZEN),
    };
    of_labels.chain(of_annotation.map(|problem| (format!("metadata.annotations[{PREBUILT_LABEL}]"), problem))).collect()
}
