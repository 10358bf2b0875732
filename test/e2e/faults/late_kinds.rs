//! Kinds that the operator cannot watch when it starts, or at all.

use sandbox::prelude::*;

use super::exclusive::side_by_side;

fn beside_a_job(kind: Kind) -> Value {
    appwrapper("aw", [kind.object("it", json!({})), job("job", runs_forever()).fails_at_once()]).impatient()
}

/// The component is created, made anew for a retry, and made again when it is deleted.
fn is_looked_after(s: &Scenario, aw: &AppWrapper, kind: Kind) {
    let pod = aw.wait_running_pod();
    let first = s.get(kind.name, "it");
    s.kubelet().exit(&pod, 1);
    aw.wait_replacement(&pod);
    let second = s.get(kind.name, "it");
    assert_ne!(second.uid(), first.uid());

    s.delete(kind.name, "it");
    s.wait_for_object(kind.name, "it", "to be made again", |third| third.uid() != second.uid());
    assert_eq!((aw.get().phase(), aw.get().retries()), ("Running", 1));
}

fn answers_to_lists(s: &Scenario, kind: Kind) -> Vec<u16> {
    let requests = s.cluster().operator_requests("").unwrap().into_iter();
    requests.filter(|it| it.verb == "list" && it.resource == kind.plural()).map(|it| it.code).collect()
}

#[test]
fn a_kind_whose_crd_arrives_after_the_start() {
    const LATE: Kind = Kind::new("late.test", "v1", "Latecomer");
    let (_turn, s) = side_by_side();
    let aw = s.submit(beside_a_job(LATE));
    aw.wait("to wait for the kind", |aw| aw.reason("Obstructed") == "WaitingForApiServer");
    s.cluster().install_kind(LATE).unwrap();
    let rule = json!({"apiGroups": [LATE.group], "resources": [LATE.plural()], "verbs": ["*"]});
    let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "rules": [rule]});
    let role = role.with("/metadata/name", s.unique("role"));
    s.create(role.labelled("workload.codeflare.dev/aggregate-to-appwrapper", "true"));
    s.wait_for_object("ClusterRole", "appwrapper-extra-kinds-role", "to have the rule", |role| {
        items(&role["rules"]).contains(&rule)
    });
    is_looked_after(&s, &aw, LATE);
    s.wait_until("it to be watched", || answers_to_lists(&s, LATE).contains(&200));
}

#[test]
fn a_kind_that_the_operator_may_get_but_not_watch() {
    const UNWATCHED: Kind = Kind::new("unwatched.test", "v1", "Gizmo");
    let (_turn, s) = side_by_side();
    s.cluster().install_kind(UNWATCHED).unwrap();
    s.grant(&s.cluster().operator().user(), &["get", "create", "delete"], UNWATCHED.group, &UNWATCHED.plural());
    is_looked_after(&s, &s.submit(beside_a_job(UNWATCHED)), UNWATCHED);
    let answers = answers_to_lists(&s, UNWATCHED);
    assert!(answers.contains(&403) && !answers.contains(&200), "{answers:?}");
}
