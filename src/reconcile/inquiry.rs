//! Reading the events of a start that stands still. They only ever explain, so one that cannot be read says nothing.

use super::io::Io;
use super::live::Snapshot;
use super::requests;
use crate::api::appwrapper::AppWrapper;
use crate::model::components::kinds::Outcome;
use crate::model::components::object::Object;
use crate::model::components::obstacle::Obstacle;
use crate::model::components::pod_sets;
use crate::model::components::protection::is_auxiliary;
use crate::model::components::requests::effective;
use crate::model::inquiry::Inquiry;
use crate::model::pods::group::PodGroup;
use crate::model::pods::holdup::PodEvents;
use crate::model::ruleset::Ruleset;

pub(super) async fn inquire(
    io: &impl Io,
    rules: &Ruleset,
    appwrapper: &AppWrapper,
    live: Option<&Snapshot>,
    pod: Option<&str>,
) -> Inquiry {
    let (key, mut inquiry) = (appwrapper.metadata.key(), Inquiry::default());
    let (short, is_unschedulable) = {
        let world = io.world();
        let (pods, cached) = (live.map_or(world.pods.of(&key), |it| &it.pods), world.objects_of(&key, appwrapper));
        (
            short_of_pods(appwrapper, live.map_or(&cached, |it| &it.objects), pods),
            pods.count(|_| true).unschedulable > 0,
        )
    };
    let events = async |fields: String| requests::events(io, key.namespace(), &fields).await.unwrap_or_default();
    let of_children = if short.is_empty() { Vec::new() } else { events("reason=FailedCreate".into()).await };
    for object in short {
        let own = events(format!("involvedObject.uid={},type=Warning", object.uid)).await;
        inquiry.obstacle = Obstacle::in_events(&[own, of_children.clone()].concat(), &object, object.created);
        if inquiry.obstacle.is_some() {
            break;
        }
    }
    if let Some(uid) = pod {
        inquiry.pod = PodEvents::read(uid, &events(format!("involvedObject.uid={uid}")).await);
    }
    let components = is_unschedulable.then(|| pod_sets::parse_all(appwrapper, &rules.kinds).ok()).flatten();
    let mut templates = components.iter().flatten().flat_map(|component| component.pod_templates());
    let misfit = templates.find(|(set, pod)| set.count() > 0 && !io.world().fleet.could_fit(&effective(&pod["spec"])));
    Inquiry { at: io.now(), misfit: misfit.map(|(set, _)| set.path.clone()), ..inquiry }
}

fn short_of_pods(appwrapper: &AppWrapper, objects: &[Object], pods: &PodGroup) -> Vec<Object> {
    let components = appwrapper.status.component_status.iter().enumerate();
    let short = components.filter(|(index, it)| {
        let has_too_few = pods.count(|own| own.is_none_or(|own| own == *index)).live < it.expected_pods();
        has_too_few && !it.is_pod() && !is_auxiliary(appwrapper, *index)
    });
    let open =
        short.filter_map(|(_, it)| objects.iter().find(|object| object.is(it) && object.outcome == Outcome::Open));
    open.cloned().collect()
}
