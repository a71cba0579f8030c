//! `run`: the controller's flags, logging and signals.

use std::{
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    process::ExitCode,
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use clap::ValueEnum;
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

use crate::{
    cli::args::{self, Connection, Switch},
    controller::{Evictor, Options},
    model::{cordon_note::CONTROLLER_MANAGER, taint},
    rules::{
        Settings,
        settings::{DEFAULT_DRAIN_TAINT, ForceAfter, SurgeMode},
    },
};

const EXAMPLES: &str = "\
Examples:
  # Log what would be evicted, and write nothing
  taint-evictor run --dry-run

  # Act on drain taints only
  taint-evictor run --drain-only

  # Drain on a spot notice, and stop waiting for budgets after 90 seconds
  taint-evictor run --force-after example.com/spot=90s";

/// Run the controller
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct RunArgs {
    /// Where to serve /healthz, /readyz and /metrics; :8080 is every address, IPv4 and IPv6
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080", value_parser = address)]
    listen: SocketAddr,
    /// Act only while holding the Lease
    #[arg(long, switch = true, require_equals = false)]
    leader_elect: bool,
    /// Evict nothing for a taint younger than this
    #[arg(long, value_name = "DURATION", default_value = "500ms", value_parser = args::duration)]
    settle: Duration,
    /// Hold a taint that evicts from more than this share of the nodes; 100% is off
    #[arg(long, value_name = "PERCENT", default_value = "50%", value_parser = percent)]
    hold_above: u8,
    /// A NoSchedule taint with this key drains its node (repeatable)
    #[arg(long, value_name = "KEY", default_value = DEFAULT_DRAIN_TAINT, value_delimiter = ',', value_parser = drain_key)]
    drain_taint: Vec<String>,
    /// A taint with this key cordons its node (repeatable)
    #[arg(long, value_name = "KEY", value_delimiter = ',', value_parser = cordon_key)]
    cordon_taint: Vec<String>,
    /// Delete the pods that can't be evicted once a taint with this key is this old (repeatable)
    #[arg(long, value_name = "KEY=DURATION", value_delimiter = ',', value_parser = force_after)]
    force_after: Vec<ForceAfter>,
    /// When a Deployment's pod is replaced before it is evicted
    #[arg(long, value_name = "WHEN", value_enum, default_value_t = SurgeMode::Needed)]
    surge: SurgeMode,
    /// Leave NoExecute taints to the built-in controller
    #[arg(long)]
    drain_only: bool,
    /// Log each decision, and write nothing at all
    #[arg(long)]
    dry_run: bool,
    /// The form of the log, which goes to standard error
    #[arg(long, value_name = "FORMAT", value_enum, default_value_t = LogFormat::Text)]
    log_format: LogFormat,
    /// The lowest level that is logged: error, warn, info, debug or trace
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: LevelFilter,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

pub async fn run(args: RunArgs, connection: &Connection) -> Result<ExitCode> {
    let mut terminate = signal(SignalKind::terminate()).context("can't handle SIGTERM")?;
    let mut interrupt = signal(SignalKind::interrupt()).context("can't handle SIGINT")?;
    let api = connection.open(CONTROLLER_MANAGER).await?.uncompressed();
    let listener = listen(args.listen).await.map_err(|cause| {
        let address = args.listen;
        anyhow!("can't listen on {address}: {cause}; choose another address with --listen")
    })?;
    start_logging(args.log_format, args.log_level);
    let version = env!("CARGO_PKG_VERSION");
    tracing::info!(address = %listener.local_addr()?, version, "listening");

    let host = gethostname::gethostname();
    let options = Options {
        settings: Settings {
            settle: args.settle,
            hold_above: args.hold_above,
            drain_taints: args.drain_taint,
            cordon_taints: args.cordon_taint,
            force_after: args.force_after,
            drain_only: args.drain_only,
            surge: args.surge,
        },
        dry_run: args.dry_run,
        leader_elect: args.leader_elect,
        lease_namespace: connection.lease_namespace.clone(),
        identity: format!("{}_{:08x}", host.to_string_lossy(), fastrand::u32(..)),
    };
    let evictor = Evictor::new(api, options);
    tokio::spawn(axum::serve(listener, evictor.endpoints()).into_future());
    tokio::spawn(evictor.check_takeover());
    let stop = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    evictor.run(stop).await;
    Ok(ExitCode::SUCCESS)
}

/// `[::]` serves IPv4 too. On a kernel with no IPv6, it serves IPv4 alone.
async fn listen(address: SocketAddr) -> std::io::Result<TcpListener> {
    match TcpListener::bind(address).await {
        Err(_) if address.ip() == Ipv6Addr::UNSPECIFIED => {
            TcpListener::bind((Ipv4Addr::UNSPECIFIED, address.port())).await
        }
        listener => listener,
    }
}

/// Only our own lines get through: the libraries' can quote a credential or a pod's `env`.
fn start_logging(format: LogFormat, level: LevelFilter) {
    let lines = fmt::layer().with_writer(std::io::stderr).with_target(false);
    let lines = match format {
        LogFormat::Text => lines.with_ansi(console::colors_enabled_stderr()).boxed(),
        LogFormat::Json => {
            let flat = lines.json().flatten_event(true);
            flat.with_current_span(false).with_span_list(false).boxed()
        }
    };
    let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    tracing_subscriber::registry().with(lines).with(ours).init();
}

fn address(text: &str) -> Result<SocketAddr, String> {
    let every_interface = text.strip_prefix(':').map(|port| format!("[::]:{port}"));
    let parsed = every_interface.as_deref().unwrap_or(text).parse();
    parsed.map_err(|_| "write an IP address and a port, such as 127.0.0.1:8080".to_owned())
}

fn percent(text: &str) -> Result<u8, String> {
    let number = text.strip_suffix('%').and_then(|it| it.parse().ok());
    let share = number.filter(|share| *share <= 100);
    share.ok_or_else(|| "write a percentage from 0% to 100%, with its sign".to_owned())
}

fn drain_key(text: &str) -> Result<String, String> {
    if taint::is_health_key(text) {
        return Err(
            "Kubernetes sets this taint on every node that it can't reach, so a network \
                    partition would drain the cluster; its NoExecute taint frees a dead node"
                .to_owned(),
        );
    }
    args::taint_key(text)
}

fn cordon_key(text: &str) -> Result<String, String> {
    if text == taint::UNSCHEDULABLE {
        return Err("this taint follows the cordon, so it can't also cause one".to_owned());
    }
    args::taint_key(text)
}

fn force_after(text: &str) -> Result<ForceAfter, String> {
    let form = "write KEY=DURATION, such as example.com/spot=90s";
    let (key, after) = text.split_once('=').ok_or(form)?;
    Ok(ForceAfter {
        key: args::taint_key(key)?,
        after: args::duration(after)?,
    })
}
