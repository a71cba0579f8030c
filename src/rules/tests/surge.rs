//! Which pods are replaced first, and what happens to a detached pod.

use serde_json::{Value, json};

use super::fixtures::*;
use crate::{
    model::{
        Budget, Node, Pod,
        annotation::{Annotation, Stored},
        condition::ConditionStatus,
        deployment::{Deployment, DeploymentState, ReplicaSet},
        detach_note::{DetachNote, HASH_LABEL},
        pod_selectors::{NetworkPolicy, PodSelectors, Service},
    },
    rules::{
        outcome::{Blocker, Cause, Force, Replacement},
        settings::{SurgeMode, TaintRole},
        surge::{
            candidate::{SurgeCandidate, SurgeExclusion, SurgeReason},
            replicas::{InFlight, OtherReplicas},
            step::{self, ReattachReason, SurgeStep},
        },
    },
};

/// A Ready pod of the ReplicaSet `web-1`.
fn replica(name: &str) -> Pod {
    decode(json!({
        "metadata": {
            "namespace": "ns", "name": name, "uid": name, "labels": {"app": "web", HASH_LABEL: "1"},
            "ownerReferences": [{"kind": "ReplicaSet", "name": "web-1", "controller": true}],
        },
        "spec": {"nodeName": "a"},
        "status": {"conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": at(0.0)}]},
    }))
}

fn pending(name: &str) -> Pod {
    Pod {
        ready: false,
        pending: true,
        ..replica(name)
    }
}

/// As the API server would send it, detached while this many pods were available.
fn detached(name: &str, available: usize) -> Pod {
    let note = DetachNote {
        uid: Some(name.into()),
        hash: "1".into(),
        replica_set: "web-1".into(),
        deployment: "web".into(),
        available,
        since: at(0.0),
    };
    let pod: Pod = decode(json!({
        "metadata": {
            "namespace": "ns", "name": name, "uid": name, "labels": {"app": "web"},
            "annotations": {DetachNote::KEY: note.encode()},
            "ownerReferences": [{"kind": "Deployment", "name": "web", "uid": "d"}],
        },
        "spec": {"nodeName": "a"},
    }));
    Pod { ready: true, ..pod }
}

fn deployment(spec: Value) -> Option<Deployment> {
    Some(decode(json!({"metadata": {"name": "web"}, "spec": spec})))
}

fn budget(spec: Value, pods: i32) -> Vec<Budget> {
    let mut budget: Budget =
        decode(json!({"metadata": {"namespace": "ns", "name": "web"}, "spec": spec}));
    budget.assume(pods, pods);
    vec![budget]
}

/// A due pod and its surroundings. By default it is a sole replica with no budget, in a drain.
struct Case {
    mode: SurgeMode,
    node: Node,
    pod: Pod,
    /// `None` if it isn't due.
    role: Option<TaintRole>,
    force: Option<Force>,
    /// They have refused it.
    budgets: Vec<Budget>,
    state: DeploymentState,
    selectors: Vec<PodSelectors>,
    in_flight: Option<InFlight>,
}

impl Case {
    fn new(edit: impl FnOnce(&mut Self)) -> Self {
        let mut case = Self {
            mode: SurgeMode::Needed,
            node: Node::default(),
            pod: replica("p"),
            role: Some(TaintRole::Drain),
            force: None,
            budgets: Vec::new(),
            state: DeploymentState {
                replica_set: Some(ReplicaSet {
                    replicas: 1,
                    ..ReplicaSet::default()
                }),
                deployment: deployment(json!({})),
                pods: Vec::new(),
            },
            selectors: Vec::new(),
            in_flight: None,
        };
        edit(&mut case);
        case
    }

    fn with_candidate<T>(&self, ask: impl FnOnce(Option<SurgeCandidate>) -> T) -> T {
        let cause = self.role.map(|role| Cause {
            taint: taint(DRAIN),
            role,
            toleration: None,
            deadline: at(0.0),
        });
        ask(cause.as_ref().map(|cause| SurgeCandidate {
            mode: self.mode,
            node: &self.node,
            pod: &self.pod,
            cause,
            force: self.force,
            budgets: self.budgets.iter().collect(),
            refused: !self.budgets.is_empty(),
        }))
    }

    fn step(&self) -> Option<SurgeStep> {
        let others = OtherReplicas::count(&self.pod, &self.state, |_| self.in_flight, at(5.0));
        self.with_candidate(|due| match &self.pod.detached {
            Some(detached) => {
                step::while_detached(&self.pod, detached, due.as_ref(), &self.state, &others)
            }
            None => step::while_attached(&due?, &self.state, &self.selectors, &others),
        })
    }

    fn allow_outage(&mut self) {
        let note =
            json!({"key": "taint-evictor/drain", "by": "", "since": at(0.0), "allowOutage": true});
        self.node.drain = Stored::Valid(Box::new(decode(note)));
    }

    fn roll(&mut self) {
        self.state.deployment.as_mut().unwrap().revision = Some("2".into());
    }

    fn three_replicas_under(&mut self, spec: Value) {
        self.state.deployment = deployment(json!({"replicas": 3}));
        self.state.pods = vec![replica("q"), replica("r")];
        self.budgets = budget(spec, 3);
    }
}

type Edit = fn(&mut Case);

#[test]
fn a_pod_is_detached_if_it_is_the_last_of_a_drain_or_its_budget_could_never_open() {
    let detach = |reason| Some(SurgeStep::Detach(reason));
    let wait = |blocker| Some(SurgeStep::Wait(blocker));
    let cases: [(Edit, _); 14] = [
        (|_| {}, detach(SurgeReason::LastReadyPod)),
        (
            |it| it.state.pods = vec![pending("q")],
            detach(SurgeReason::LastReadyPod),
        ),
        (|it| it.state.pods = vec![replica("q")], None),
        (
            |it| (it.state.pods, it.in_flight) = (vec![replica("q")], Some(InFlight::Eviction)),
            detach(SurgeReason::LastReadyPod),
        ),
        (|it| it.role = Some(TaintRole::Evict), None),
        (|it| it.pod.ready = false, None),
        (Case::allow_outage, None),
        (Case::roll, wait(Blocker::Rollout)),
        (
            |it| {
                it.state.pods = vec![Pod {
                    ready: false,
                    ..detached("q", 1)
                }]
            },
            wait(Blocker::MaxSurge),
        ),
        (
            |it| it.three_replicas_under(json!({"minAvailable": "100%"})),
            detach(SurgeReason::BudgetNeverOpens),
        ),
        (
            |it| it.three_replicas_under(json!({"minAvailable": 4})),
            None,
        ),
        (
            |it| it.three_replicas_under(json!({"minAvailable": 2})),
            None,
        ),
        (
            |it| {
                it.three_replicas_under(json!({"minAvailable": 2}));
                it.mode = SurgeMode::Blocked;
            },
            detach(SurgeReason::BudgetRefuses),
        ),
        (
            |it| {
                it.three_replicas_under(json!({"minAvailable": 3}));
                it.in_flight = Some(InFlight::Detach);
            },
            None,
        ),
    ];
    for (index, (edit, step)) in cases.into_iter().enumerate() {
        assert_eq!(Case::new(edit).step(), step, "case {index}");
    }
}

#[test]
fn no_pod_runs_twice_unless_its_owner_has_accepted_that() {
    fn service(selector: Value) -> Vec<PodSelectors> {
        vec![decode::<Service>(json!({"metadata": {"namespace": "ns", "name": "s"}, "spec": {"selector": selector}})).into()]
    }
    fn policy(peer: Value) -> Vec<PodSelectors> {
        let spec = json!({"podSelector": {}, "egress": [{"to": [peer]}]});
        vec![
            decode::<NetworkPolicy>(
                json!({"metadata": {"namespace": "db", "name": "n"}, "spec": spec}),
            )
            .into(),
        ]
    }
    fn template(spec: Value) -> Option<Deployment> {
        deployment(json!({"template": {"spec": spec}}))
    }
    fn affinity(hosts: Value) -> Option<Deployment> {
        let term = json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": hosts}]});
        template(
            json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}}),
        )
    }
    let by_hash = |object: &str| Some(SurgeExclusion::SelectedByHash(object.into()));
    let cases: [(Edit, _); 21] = [
        (|it| it.mode = SurgeMode::Off, Some(SurgeExclusion::Off)),
        (
            |it| it.pod = owned_by("StatefulSet", replica("p")),
            Some(SurgeExclusion::NotDeployment),
        ),
        (
            |it| it.state.deployment = None,
            Some(SurgeExclusion::NotDeployment),
        ),
        (
            |it| it.pod.hints.surge = Some(false),
            Some(SurgeExclusion::OptedOut),
        ),
        (
            |it| it.node.ready = Some(ConditionStatus::Unknown),
            Some(SurgeExclusion::DeadNode),
        ),
        (
            |it| it.force = Some(Force::Asked),
            Some(SurgeExclusion::Forced),
        ),
        (|it| it.pod.has_claim = true, Some(SurgeExclusion::Claim)),
        (
            |it| (it.pod.has_claim, it.pod.hints.surge) = (true, Some(true)),
            None,
        ),
        (
            |it| it.budgets = budget(json!({"maxUnavailable": "0%"}), 1),
            Some(SurgeExclusion::BudgetAsksFirst),
        ),
        (
            |it| {
                (it.budgets, it.pod.hints.surge) =
                    (budget(json!({"maxUnavailable": 0}), 1), Some(true))
            },
            None,
        ),
        (
            |it| it.state.deployment = deployment(json!({"strategy": {"type": "Recreate"}})),
            Some(SurgeExclusion::Recreate),
        ),
        (
            |it| {
                it.state.deployment =
                    deployment(json!({"strategy": {"rollingUpdate": {"maxSurge": 0}}}))
            },
            Some(SurgeExclusion::NoMaxSurge),
        ),
        (|it| it.pod.pinned = true, Some(SurgeExclusion::TiedToNode)),
        (
            |it| {
                it.state.deployment =
                    template(json!({"nodeSelector": {"kubernetes.io/hostname": "a"}}))
            },
            Some(SurgeExclusion::TiedToNode),
        ),
        (
            |it| it.state.deployment = affinity(json!(["a"])),
            Some(SurgeExclusion::TiedToNode),
        ),
        (|it| it.state.deployment = affinity(json!(["a", "b"])), None),
        (
            |it| it.selectors = service(json!({HASH_LABEL: "1"})),
            by_hash("Service ns/s"),
        ),
        (|it| it.selectors = service(json!({HASH_LABEL: "2"})), None),
        (
            |it| {
                it.selectors = policy(
                    json!({"namespaceSelector": {}, "podSelector": {"matchLabels": {HASH_LABEL: "1"}}}),
                )
            },
            by_hash("NetworkPolicy db/n"),
        ),
        (
            |it| it.selectors = policy(json!({"podSelector": {"matchLabels": {HASH_LABEL: "1"}}})),
            None,
        ),
        (
            |it| it.budgets = budget(json!({"selector": {"matchLabels": {HASH_LABEL: "1"}}}), 1),
            by_hash("budget ns/web"),
        ),
    ];
    for (index, (edit, exclusion)) in cases.into_iter().enumerate() {
        let case = Case::new(edit);
        let found = case.with_candidate(|it| it.unwrap().exclusion(&case.state, &case.selectors));
        assert_eq!(case.step().is_none(), exclusion.is_some(), "case {index}");
        assert_eq!(found, exclusion, "case {index}");
    }
}

#[test]
fn a_detached_pod_waits_for_its_replacement_or_goes_back() {
    let wait = |replacement| Some(SurgeStep::Wait(Blocker::Replacement(replacement)));
    let back = |reason| Some(SurgeStep::Reattach(reason));
    let cases: [(Edit, _); 19] = [
        (|_| {}, wait(Replacement::NotCreated)),
        (
            |it| it.state.pods = vec![pending("q")],
            wait(Replacement::Pending("q".into())),
        ),
        (|it| it.state.pods = vec![replica("q")], None),
        (
            |it| {
                (it.state.pods, it.state.deployment) = (
                    vec![replica("q")],
                    deployment(json!({"minReadySeconds": 6})),
                )
            },
            wait(Replacement::NotAvailable("q".into())),
        ),
        (
            |it| {
                it.three_replicas_under(json!({}));
                it.pod = detached("p", 3);
            },
            wait(Replacement::NotCreated),
        ),
        (
            |it| {
                it.state.pods = vec![replica("q")];
                it.pod = detached("p", 3);
            },
            None,
        ),
        (|it| it.pod.ready = false, None),
        (Case::allow_outage, None),
        (|it| it.role = None, back(ReattachReason::NotDue)),
        (Case::roll, back(ReattachReason::Rollout)),
        (
            |it| {
                it.roll();
                it.state.replica_set = Some(ReplicaSet::default());
            },
            wait(Replacement::NotCreated),
        ),
        (
            |it| it.state.deployment = deployment(json!({"replicas": 0})),
            back(ReattachReason::ScaledToZero),
        ),
        (
            |it| it.state.deployment = deployment(json!({"strategy": {"type": "Recreate"}})),
            back(ReattachReason::NoSurge),
        ),
        (
            |it| (it.role, it.state.replica_set) = (None, None),
            wait(Replacement::NotCreated),
        ),
        (
            |it| (it.role, it.state.replica_set, it.state.pods) = (None, None, vec![replica("q")]),
            None,
        ),
        (
            |it| (it.role, it.state.deployment) = (None, None),
            wait(Replacement::NotCreated),
        ),
        (
            |it| {
                it.state.deployment = None;
                it.pod.detached.as_mut().unwrap().deployment_uid = None;
            },
            back(ReattachReason::Orphaned),
        ),
        (
            |it| it.pod.labels = replica("p").labels,
            Some(SurgeStep::Wait(Blocker::Adoption)),
        ),
        (
            |it| it.pod.detached.as_mut().unwrap().adopted = true,
            Some(SurgeStep::ClearNote),
        ),
    ];
    for (index, (edit, step)) in cases.into_iter().enumerate() {
        let case = Case::new(|case| {
            case.pod = detached("p", 1);
            edit(case);
        });
        assert_eq!(case.step(), step, "case {index}");
    }
}

#[test]
fn a_detached_pod_keeps_its_nodes_record_so_that_a_new_leader_finds_it() {
    let mut cluster = TestCluster::with(&[replica("p")]);
    cluster.taint(&[DRAIN]).at(2.0).store();
    cluster.snapshot.set_detach_sent("a", "p", cluster.now);
    assert!(
        cluster.taint(&[]).at(61.0).record().is_some(),
        "the patch may yet land"
    );
    assert!(cluster.at(62.0).record().is_none());

    cluster
        .put(detached("p", 1))
        .store()
        .at(900.0)
        .restart(|_| {});
    assert!(cluster.view().needs_pods() && cluster.record().is_some());
    assert!(step::must_undo(&cluster.view().decisions(cluster.now)[0]));
    assert_eq!(detached("p", 1).workload(), replica("p").workload());

    assert!(!cluster.put(replica("p")).store().view().needs_reconcile());
}

#[test]
fn a_node_that_is_deleted_and_registers_again_is_searched_for_its_detached_pod() {
    for (pod, is_searched) in [(detached("p", 1), true), (replica("p"), false)] {
        let mut cluster = TestCluster::with(&[pod]);
        cluster.snapshot.remove_node("a", cluster.now);

        cluster.at(20.0).add_node("a");

        assert_eq!(cluster.view().needs_pods(), is_searched);
        cluster.snapshot.set_pods("a", Vec::new(), cluster.now);
        assert!(!cluster.view().needs_reconcile());
    }
}
