//! `doctor`: whether the controller is installed, permitted and leading, and has the field to itself.

use std::process::ExitCode;

use anyhow::Result;
use futures::future::try_join_all;
use serde::Serialize;

use crate::{
    cli::{
        args::{self, Connection},
        installation::{Installation, Presence},
        output::{Output, Report},
        table::Table,
        terminal::Page,
        tone::Tone,
    },
    cluster::{
        Action, Api, ApiError,
        inspect::Account,
        lease::{self, LeaderStatus, LeaseStatus},
    },
    model::{Time, cordon_note::COMMAND_MANAGER, text},
    rules::{built_in::BuiltIn, settings::SurgeMode},
};

const EXAMPLES: &str = "\
Examples:
  # Check the controller in the current cluster
  taint-evictor doctor

  # Check the permissions of a controller that has never led
  taint-evictor doctor --service-account kube-system:taint-evictor";

const RELEASE: &str = env!("CARGO_PKG_VERSION");

const LOOK_AT_PODS: &str =
    "see `kubectl get pods -A -l app.kubernetes.io/name=taint-evictor` and their logs";

/// Check the installation, and whether it has taken over from the built-in controller
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct DoctorArgs {
    /// Check this account's permissions [default: the one named on the Lease]
    #[arg(long, value_name = "NAMESPACE:NAME", value_parser = service_account)]
    service_account: Option<Account>,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct DoctorReport {
    healthy: bool,
    checks: Vec<Check>,
}

#[derive(Serialize)]
struct Check {
    name: &'static str,
    #[serde(flatten)]
    finding: Finding,
}

#[derive(Serialize)]
struct Finding {
    result: Grade,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    fix: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
enum Grade {
    Ok,
    Warning,
    Unknown,
    Failed,
}

impl Grade {
    fn because(self, message: impl ToString) -> Finding {
        Finding {
            result: self,
            message: message.to_string(),
            fix: None,
        }
    }
}

impl Finding {
    fn fix(self, fix: impl ToString) -> Self {
        let fix = Some(fix.to_string());
        Self { fix, ..self }
    }
}

pub async fn run(args: DoctorArgs, connection: &Connection) -> Result<ExitCode> {
    let api = connection.open(COMMAND_MANAGER).await?;
    let findings = examine(&api, &args, &connection.lease_namespace).await;
    let check = |(name, finding)| Check { name, finding };
    let report = DoctorReport {
        healthy: findings.iter().all(|(_, it)| it.result != Grade::Failed),
        checks: findings.into_iter().map(check).collect(),
    };
    args.output.render(&report)?.print()?;
    Ok(ExitCode::from(u8::from(!report.healthy)))
}

async fn examine(
    api: &Api,
    args: &DoctorArgs,
    lease_namespace: &str,
) -> Vec<(&'static str, Finding)> {
    let (server, us) = tokio::join!(api.version(), api.whoami());
    let server = match server {
        Ok(version) => version,
        Err(error) => {
            let fix = "check --kubeconfig and --context, and that `kubectl version` answers";
            return vec![("connection", Grade::Failed.because(error).fix(fix))];
        }
    };
    let us = us.ok().map(|(user, _)| user);
    let (installation, built_in_now, leases) = tokio::join!(
        Installation::read(api, lease_namespace),
        api.built_in(lease_namespace),
        api.lease_statuses(),
    );
    // What the leader found can be a minute old.
    let state = built_in_now.ok().flatten().or(installation.built_in);
    let last = last_leader(&installation);
    let named = last.filter(|it| !it.user.is_empty());
    let named = named.map(|it| (it.user.clone(), it.groups.clone()));
    let account = args.service_account.clone().or(named);
    let surges = last.is_none_or(|it| it.settings.surge != SurgeMode::Off);
    let who = us.as_deref().map(|user| format!(" as {user}"));
    let connected = format!("the API server answers{}", who.unwrap_or_default());
    vec![
        ("connection", Grade::Ok.because(connected)),
        ("version", version(&server, &installation)),
        ("leader", leader(&installation)),
        (
            "permissions",
            permissions(api, account, us, surges, lease_namespace).await,
        ),
        ("built-in", built_in(state, &installation)),
        (
            "releases",
            releases(leases, lease_namespace, api.clock().now()),
        ),
    ]
}

fn version(server: &str, installation: &Installation) -> Finding {
    match installation.leader_status() {
        Some(controller) if controller.release != RELEASE => {
            let release = &controller.release;
            let message = format!(
                "Kubernetes {server}; the controller is {release}, and this command {RELEASE}"
            );
            let fix = "use one release for both, so that `plan` follows the controller's rules";
            Grade::Warning.because(message).fix(fix)
        }
        _ => Grade::Ok.because(format!("Kubernetes {server}, taint-evictor {RELEASE}")),
    }
}

fn leader(installation: &Installation) -> Finding {
    let graded = |grade: Grade| grade.because(installation);
    match (&installation.presence, installation.leader_status()) {
        (_, Some(it)) if it.problems.is_empty() => graded(Grade::Ok),
        (_, Some(it)) => {
            let message = format!("{installation}, and reports: {}", it.problems.join("; "));
            Grade::Failed.because(message).fix(LOOK_AT_PODS)
        }
        (Presence::Running(_), None) => {
            graded(Grade::Warning).fix("use the controller's release of this command")
        }
        (Presence::Stopped(_), _) => graded(Grade::Failed).fix(LOOK_AT_PODS),
        (Presence::Absent, _) => graded(Grade::Failed).fix(format!(
            "install the chart, or pass its --lease-namespace. If it is installed, and not as a \
             dry run, {LOOK_AT_PODS}"
        )),
        (Presence::Unknown(error), _) if error.lacks_permission() => {
            graded(Grade::Unknown).fix("run this as a user who may get that Lease")
        }
        (Presence::Unknown(_), _) => {
            graded(Grade::Failed).fix("see `kubectl get --raw '/readyz?verbose'`")
        }
    }
}

/// A controller that has lost its permissions has left its name and its settings on the Lease.
fn last_leader(installation: &Installation) -> Option<&LeaderStatus> {
    match &installation.presence {
        Presence::Running(lease) | Presence::Stopped(lease) => lease.leader_status.valid(),
        Presence::Absent | Presence::Unknown(_) => None,
    }
}

async fn permissions(
    api: &Api,
    account: Option<Account>,
    us: Option<String>,
    surges: bool,
    lease_namespace: &str,
) -> Finding {
    let Some(account) = account else {
        let finding = Grade::Unknown.because("no Lease names the controller's account");
        return finding.fix("name it with --service-account NAMESPACE:NAME");
    };
    let user = &account.0;
    let other = (us.as_ref() != Some(user)).then_some(&account);
    let mut needed = Action::CONTROLLER.to_vec();
    if surges {
        needed.extend(Action::SURGE);
    }
    let reviews = needed.iter().map(|it| api.may(other, *it, lease_namespace));
    let answers = match try_join_all(reviews).await {
        Ok(answers) => answers,
        Err(error) => {
            let fix = format!("have an administrator check {user}, or run `helm test`");
            return Grade::Unknown.because(error).fix(fix);
        }
    };
    let actions = needed.iter().zip(answers);
    let denied = actions.filter(|(_, allowed)| !allowed);
    let denied: Vec<String> = denied.map(|(action, _)| action.to_string()).collect();
    if denied.is_empty() {
        return Grade::Ok.because(format!("{user} has all that the controller needs"));
    }
    let finding = Grade::Failed.because(format!("{user} may not {}", denied.join(", ")));
    finding.fix("grant these, or restore the chart's roles with `helm upgrade`")
}

fn built_in(state: Option<BuiltIn>, installation: &Installation) -> Finding {
    const FLAG: &str = "-taint-eviction-controller";
    const PLACE: &str = "the --controllers of every kube-controller-manager";
    let Some(state) = state else {
        return Grade::Unknown
            .because("no leader has checked the takeover, and we can't try it on a pod")
            .fix("run `helm test`, or run this as a user who may list pods and patch pods/status");
    };
    match (state, installation.settings().drain_only) {
        (BuiltIn::TakenOver, false) => {
            Grade::Ok.because("taint-evictor has taken over, and leaves it only dead nodes")
        }
        (BuiltIn::TakenOver, true) => Grade::Failed
            .because("it stands aside, and with --drain-only nothing enforces NoExecute taints")
            .fix("drop --drain-only, or delete the takeover's ValidatingAdmissionPolicy"),
        (BuiltIn::Off, false) => Grade::Ok.because("off, by the flags of kube-controller-manager"),
        (BuiltIn::Off, true) => Grade::Failed
            .because("off, and with --drain-only nothing enforces NoExecute taints")
            .fix(format!("drop --drain-only, or remove {FLAG} from {PLACE}")),
        (BuiltIn::Acts, true) => Grade::Ok.because("it acts, as --drain-only expects"),
        (BuiltIn::Acts, false) => Grade::Failed
            .because("it will delete pods first: no policy stops it, and no flag shows it off")
            .fix(format!(
                "upgrade the chart with takeOver.enabled=true. Before Kubernetes 1.30, add {FLAG} \
                 to {PLACE}, or set drainOnly=true"
            )),
    }
}

fn releases(
    leases: Result<Vec<(String, LeaseStatus)>, ApiError>,
    our_namespace: &str,
    now: Time,
) -> Finding {
    let leases = match leases {
        Ok(leases) => leases,
        Err(error) => {
            let fix = "run `helm test`, or run this as a user who may list Leases everywhere";
            return Grade::Unknown.because(error).fix(fix);
        }
    };
    let others: Vec<String> = leases
        .into_iter()
        .filter(|(namespace, lease)| namespace != our_namespace && lease.is_live(now))
        .map(|(namespace, lease)| {
            let holder = lease.holder.unwrap_or_default();
            format!("{holder} holds the Lease {namespace}/{}", lease::NAME)
        })
        .collect();
    if others.is_empty() {
        return Grade::Ok.because("no other release is running");
    }
    Grade::Failed
        .because(format!("another release is running: {}", others.join(", ")))
        .fix("uninstall all but one. If that one is yours, pass its --lease-namespace")
}

fn service_account(text: &str) -> Result<Account, String> {
    let form = "write NAMESPACE:NAME, such as kube-system:taint-evictor";
    let (namespace, name) = text.split_once([':', '/']).ok_or(form)?;
    let namespace = args::namespace(namespace)?;
    let groups = vec![
        "system:authenticated".to_owned(),
        "system:serviceaccounts".to_owned(),
        format!("system:serviceaccounts:{namespace}"),
    ];
    Ok((format!("system:serviceaccount:{namespace}:{name}"), groups))
}

impl Report for DoctorReport {
    fn write(&self, page: &mut Page) {
        let mut table = Table::new(&["CHECK", "RESULT", "DETAIL"]);
        for Check { name, finding } in &self.checks {
            let result = match finding.result {
                Grade::Ok => (Tone::Good, "ok"),
                Grade::Warning => (Tone::Caution, "warning"),
                Grade::Unknown => (Tone::Caution, "unknown"),
                Grade::Failed => (Tone::Bad, "failed"),
            };
            table.row([
                (Tone::Plain, *name),
                result,
                (Tone::Plain, &finding.message),
            ]);
            if let Some(fix) = &finding.fix {
                table.row(["", "", &format!("fix: {fix}")].map(|it| (Tone::Plain, it)));
            }
        }
        page.table(table);
        page.gap();
        let count = |grade| {
            self.checks
                .iter()
                .filter(|it| it.finding.result == grade)
                .count()
        };
        page.line(match (count(Grade::Failed), count(Grade::Unknown)) {
            (0, 0) => "No check failed.".to_owned(),
            (0, unknown) => format!("No check failed, but {unknown} could not be made."),
            (failed, _) => format!("{} failed.", text::count(failed, "check")),
        });
    }
}
