//! `claims`: the volume claims that deleted AppWrappers have left.

use std::process::ExitCode;

use anyhow::Result;
use chrono::Utc;
use clap::Args;
use serde::Serialize;
use serde_json::Value;

use super::output::{Output, remark, row, span};
use super::session::Session;
use crate::api::Time;
use crate::api::meta::Meta;
use crate::api::names::APPWRAPPER_LABEL;
use crate::model::request::Selection;
use crate::model::resource::volume_claims;
use crate::util::json::text;

#[derive(Args)]
pub(super) struct Options {
    /// In every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Report {
    items: Vec<Claim>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Claim {
    namespace: String,
    name: String,
    left_by: String,
    size: String,
    created: Time,
}

/// A claim that has an owner goes with that.
fn unowned(json: &str) -> serde_json::Result<Option<Claim>> {
    let (metadata, claim) = (Meta::read(json)?, serde_json::from_str::<Value>(json)?);
    Ok((metadata.owner_references.is_empty() && !metadata.is_deleting()).then(|| Claim {
        left_by: metadata.label(APPWRAPPER_LABEL).unwrap_or_default().into(),
        size: text(&claim["spec"]["resources"]["requests"]["storage"]).into(),
        created: metadata.creation_timestamp.unwrap_or_default(),
        namespace: metadata.namespace,
        name: metadata.name,
    }))
}

pub(super) async fn run(session: &Session, options: &Options) -> Result<ExitCode> {
    let namespace = if options.all_namespaces { "" } else { &session.namespace };
    let claims =
        session.cluster.list(&volume_claims(), &Selection::labelled(namespace, APPWRAPPER_LABEL), unowned).await?;
    let present = session.appwrappers(namespace, "").await?;
    let is_used = |claim: &Claim| {
        let mut neighbours = present.iter().filter(|it| it.metadata.namespace == claim.namespace);
        // A copy that `rerun --same-volumes` has made mounts the claim without wrapping it.
        let mounted = format!("\"claimName\":{}", Value::from(claim.name.as_str()));
        neighbours.any(|it| {
            it.metadata.name == claim.left_by
                || it.spec.components.iter().any(|part| part.template.text().contains(&mounted))
        })
    };
    let report = Report { items: claims.into_iter().flatten().filter(|claim| !is_used(claim)).collect() };
    if report.items.is_empty() && options.output.format.is_none() {
        remark("No deleted AppWrapper has left a claim.", "");
        return Ok(ExitCode::SUCCESS);
    }
    options.output.show(&report, |report, page| {
        let line = |it: &Claim| row(&[&it.namespace, &it.name, &it.left_by, &it.size, &span(Utc::now() - it.created)]);
        let rows =
            [row(&["NAMESPACE", "NAME", "LEFT BY", "SIZE", "AGE"])].into_iter().chain(report.items.iter().map(line));
        page.table("", &Vec::from_iter(rows.map(|mut cells| cells.split_off((!options.all_namespaces).into()))));
    })?;
    Ok(ExitCode::SUCCESS)
}
