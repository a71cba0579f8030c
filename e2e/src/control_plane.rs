//! Starts etcd, kube-apiserver, kube-controller-manager and kube-scheduler on loopback.

use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use http::Method;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::api::Api;
use crate::{Cluster, Kubeconfig, Process, Sandbox, audit, block_on, program, wait_until};

/// Kubernetes' own taint eviction controller.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BuiltIn {
    /// Off by its flag.
    Off,
    /// On, and free to act: the chart's account is installed with `takeOver.enabled=false`.
    On,
    /// As `On`, with its limit of 20 requests a second lifted.
    Unthrottled,
    /// On, as in a stock cluster, and the chart's account comes with the policy that takes over.
    TakenOver,
}

impl Default for BuiltIn {
    /// `TAKE_OVER=1` runs a test that doesn't choose beside a built-in controller that is on.
    fn default() -> Self {
        std::env::var_os("TAKE_OVER").map_or(Self::Off, |_| Self::TakenOver)
    }
}

/// What to start: `Options { scheduler: true, ..Options::default() }.start()`.
#[derive(Clone, Debug)]
pub struct Options {
    /// Runs workloads and budgets, and derives `NoSchedule` taints from cordons and conditions.
    /// It never finds a node dead, and collects neither garbage nor namespaces.
    pub controller_manager: bool,
    pub built_in: BuiltIn,
    pub scheduler: bool,
    /// The kubelet stand-in, and the history of pods, which shares its watch.
    pub kubelet: bool,
    /// How long after it is bound a pod turns Ready.
    pub ready_after: Duration,
    /// How long a terminating pod takes to go.
    pub gone_after: Duration,
    pub audit: bool,
    /// Starts with less CPU, by having Go collect garbage lazily. Turn it off to measure
    /// Kubernetes' own programs.
    pub lean: bool,
    /// Further flags for kube-apiserver.
    pub api_server_flags: String,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            controller_manager: true,
            built_in: BuiltIn::default(),
            scheduler: false,
            kubelet: true,
            ready_after: Duration::ZERO,
            gone_after: Duration::ZERO,
            audit: false,
            lean: true,
            api_server_flags: String::new(),
        }
    }
}

impl Options {
    pub fn start(self) -> Cluster {
        Cluster::on(ControlPlane::start(self))
    }
}

const CONTROLLERS: &str =
    "deployment,replicaset,daemonset,statefulset,job,disruption,nodelifecycle,serviceaccount";

/// Starting is the costly part. Too many at once would starve the tests that are under way.
static STARTS: LazyLock<Semaphore> =
    LazyLock::new(|| Semaphore::new(std::thread::available_parallelism().map_or(1, usize::from)));

pub(crate) struct ControlPlane {
    pub options: Options,
    pub admin: Kubeconfig,
    pub api: Api,
    pub api_server: Mutex<Option<Process>>,
    others: Vec<Process>,
    pub has_policies: bool,
    pub etcd_port: u16,
    api_port: u16,
    /// Last, so that it is dropped after the processes in it.
    pub sandbox: Sandbox,
}

impl ControlPlane {
    fn start(options: Options) -> Self {
        let _turn = block_on(STARTS.acquire());
        let sandbox = Sandbox::default();
        let (etcd_port, api_port) = (free_port(), free_port());
        let admin = write_credentials(&sandbox, api_port);
        let mut plane = Self {
            options,
            api: Api::new(&admin),
            admin,
            api_server: Mutex::new(None),
            others: Vec::new(),
            has_policies: false,
            etcd_port,
            api_port,
            sandbox,
        };
        plane.others.push(plane.start_etcd());
        plane.start_api_server();
        let policies = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies";
        plane.has_policies = block_on(plane.api.send(Method::GET, policies, None)).is_ok();
        if plane.options.scheduler {
            let flags = "--kubeconfig=kubeconfig --leader-elect=false --secure-port=0 --kube-api-qps=1000 --kube-api-burst=1000";
            plane.others.push(
                plane
                    .sandbox
                    .spawn(&mut plane.command("kube-scheduler", flags)),
            );
        }
        if plane.options.controller_manager {
            let process = plane.spawn_controller_manager(plane.options.built_in);
            plane.wait_answers(
                &process,
                "/api/v1/namespaces/default/serviceaccounts/default",
            );
            plane.others.push(process);
        }
        plane
    }

    fn command(&self, name: &str, flags: &str) -> Command {
        let mut command = self.sandbox.command(program(name), flags);
        if self.options.lean {
            command.env("GOGC", "400");
        }
        command
    }

    fn start_etcd(&self) -> Process {
        let clients = format!("http://127.0.0.1:{}", self.etcd_port);
        let peers = format!("http://127.0.0.1:{}", free_port());
        let flags = format!(
            "--data-dir=etcd --unsafe-no-fsync --quota-backend-bytes=8589934592
             --listen-client-urls={clients} --advertise-client-urls={clients}
             --listen-peer-urls={peers} --initial-advertise-peer-urls={peers}
             --initial-cluster=default={peers} --heartbeat-interval=20 --election-timeout=100"
        );
        let etcd = self.sandbox.spawn(&mut self.command("etcd", &flags));
        wait_until("etcd to listen", || {
            etcd.assert_running();
            TcpStream::connect((Ipv4Addr::LOCALHOST, self.etcd_port)).is_ok()
        });
        etcd
    }

    pub fn start_api_server(&self) {
        // Without the two admission plugins, a new node or namespace is usable at once.
        let flags = format!(
            "--etcd-servers=http://127.0.0.1:{} --secure-port={}
             --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --endpoint-reconciler-type=none
             --tls-cert-file=server.crt --tls-private-key-file=server.key
             --token-auth-file=tokens.csv --authorization-mode=RBAC
             --service-account-issuer=https://kubernetes.default.svc
             --service-account-key-file=server.crt --service-account-signing-key-file=server.key
             --service-cluster-ip-range=10.96.0.0/24
             --disable-admission-plugins=ServiceAccount,TaintNodesByCondition {} {}",
            self.etcd_port,
            self.api_port,
            if self.options.audit {
                audit::configure(&self.sandbox)
            } else {
                ""
            },
            self.options.api_server_flags,
        );
        let server = self
            .sandbox
            .spawn(&mut self.command("kube-apiserver", &flags));
        self.wait_answers(&server, "/readyz");
        self.wait_answers(&server, "/api/v1/namespaces/default");
        *self.api_server.lock() = Some(server);
    }

    pub fn spawn_controller_manager(&self, built_in: BuiltIn) -> Process {
        let unthrottled = "--kube-api-qps=10000 --kube-api-burst=10000";
        let (eviction, limit) = match built_in {
            BuiltIn::Off => ("", unthrottled),
            BuiltIn::On | BuiltIn::TakenOver => (",taint-eviction-controller", ""),
            BuiltIn::Unthrottled => (",taint-eviction-controller", unthrottled),
        };
        self.spawn_controllers(&format!("--controllers={CONTROLLERS}{eviction} {limit}"))
    }

    pub fn spawn_controllers(&self, flags: &str) -> Process {
        // No kubelet sends heartbeats, so nodes' health is never looked at again.
        let flags = format!(
            "--kubeconfig=kubeconfig --leader-elect=false --secure-port=0 {flags}
             --node-monitor-period=24h --node-monitor-grace-period=48h --node-startup-grace-period=48h"
        );
        self.sandbox
            .spawn(&mut self.command("kube-controller-manager", &flags))
    }

    fn wait_answers(&self, process: &Process, path: &str) {
        wait_until(&format!("{path} to answer"), || {
            process.assert_running();
            block_on(self.api.send(Method::GET, path, None)).is_ok()
        });
    }
}

/// Writes the server's key and the administrator's kubeconfig. Elliptic keys are far cheaper to
/// make than the RSA ones that the server would make for itself.
fn write_credentials(sandbox: &Sandbox, port: u16) -> Kubeconfig {
    // rcgen's default is P-384, whose handshakes cost far more than those of the usual keys.
    let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).expect("make a key");
    let names = rcgen::CertificateParams::new(["127.0.0.1".to_owned()]).expect("an address");
    let certificate = names.self_signed(&key).expect("make a certificate");
    let secret = rcgen::KeyPair::generate().expect("make a secret");
    let token: String = secret
        .public_key_raw()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect();
    sandbox.write("server.key", key.serialize_pem());
    sandbox.write(
        "tokens.csv",
        format!("{token},admin,admin,system:masters\n"),
    );
    let authority = sandbox.write("server.crt", certificate.pem());
    let path = sandbox.folder().join("kubeconfig");
    Kubeconfig {
        path,
        server: format!("https://127.0.0.1:{port}"),
        authority,
        token,
    }
    .save()
}

/// A free port below the range that the kernel hands out, so that no connection takes it while
/// its server starts or restarts.
pub fn free_port() -> u16 {
    static TAKEN: Mutex<Vec<u16>> = Mutex::new(Vec::new());
    let mut taken = TAKEN.lock();
    loop {
        let port = fastrand::u16(12_000..30_000);
        if !taken.contains(&port) && TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok() {
            taken.push(port);
            return port;
        }
    }
}
