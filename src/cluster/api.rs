//! Sends one request, with the time limit, the `Retry-After` and the discretion that kube's own
//! methods lack: they wait for ever, drop headers, and log a body that doesn't decode.

use std::{sync::Arc, time::Duration};

use backon::{BackoffBuilder, ExponentialBuilder};
use bytes::Bytes;
use chrono::DateTime;
use http::{HeaderValue, Request, Response, header};
use http_body_util::BodyExt;
use kube::{Client, client::Body, core::Status};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, timeout};

use super::{
    action::Action,
    clock::Clock,
    envelope,
    error::{ApiError, Failure, describe},
    health::Health,
};

/// How long the server may say nothing. An admission webhook has 10 s by default.
const TIMEOUT: Duration = Duration::from_secs(15);

/// A request as `kube::core::Request` builds it.
pub type Built = Result<Request<Vec<u8>>, kube::core::request::Error>;

#[derive(Clone)]
pub struct Api {
    client: Client,
    server: Arc<str>,
    clock: Clock,
    health: Arc<Health>,
    refuses_gzip: bool,
    /// The field manager of our writes.
    pub(super) manager: &'static str,
}

impl Api {
    pub fn new(client: Client, clock: Clock, manager: &'static str) -> Self {
        Self {
            client,
            server: Arc::default(),
            clock,
            health: Arc::default(),
            refuses_gzip: false,
            manager,
        }
    }

    /// Names the server in errors, since the client doesn't tell where it connects to.
    pub fn at(mut self, server: &str) -> Self {
        self.server = server.into();
        self
    }

    /// Spares the server the compression of large answers, which pays only outside the cluster.
    pub fn uncompressed(mut self) -> Self {
        self.refuses_gzip = true;
        self
    }

    /// The same connection, whose calls don't count towards this one's health.
    pub fn with_own_health(&self) -> Self {
        Self {
            health: Arc::default(),
            ..self.clone()
        }
    }

    /// The same connection, with another field manager for its writes.
    pub fn writing_as(mut self, manager: &'static str) -> Self {
        self.manager = manager;
        self
    }

    pub fn clock(&self) -> &Clock {
        &self.clock
    }

    pub fn health(&self) -> &Health {
        &self.health
    }

    /// The namespace of the kubeconfig's context.
    pub fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    /// Makes a call, and decodes its answer.
    pub async fn call<T: DeserializeOwned>(
        &self,
        action: Action,
        request: Built,
    ) -> Result<T, ApiError> {
        let body = read_body(self.open(action, request).await?).await;
        let body = body.map_err(|failure| self.fail(action, failure))?;
        serde_json::from_slice(&body).map_err(|_| self.fail(action, Failure::Malformed))
    }

    /// Returns once the server has begun a successful answer.
    pub(super) async fn open(&self, action: Action, request: Built) -> Result<Body, ApiError> {
        let body = self.send(request).await;
        let body = body.map_err(|failure| self.fail(action, failure))?;
        self.health.succeeded(action);
        Ok(body)
    }

    pub(super) fn fail(&self, action: Action, failure: Failure) -> ApiError {
        let error = ApiError { action, failure };
        self.health.failed(&error);
        error
    }

    async fn send(&self, request: Built) -> Result<Body, Failure> {
        let mut request = request.map_err(|error| Failure::Unsendable(error.to_string()))?;
        if self.refuses_gzip {
            let identity = HeaderValue::from_static("identity");
            (request.headers_mut()).insert(header::ACCEPT_ENCODING, identity);
        }
        let sent = Instant::now();
        let response = timeout(TIMEOUT, self.client.send(request.map(Body::from))).await;
        let response = response
            .map_err(|_| Failure::Silent(TIMEOUT))?
            .map_err(|error| {
                Failure::Unreachable(format!("{}: {}", self.server, describe(&error)))
            })?;
        if !response.status().is_success() {
            return Err(refusal(response).await);
        }
        let date = header_text(&response, header::DATE).map(DateTime::parse_from_rfc2822);
        if let Some(Ok(date)) = date {
            self.clock.hear(date.to_utc(), sent);
        }
        Ok(response.into_body())
    }
}

/// Delays that double up to `longest`, with jitter, and never end.
pub fn backoff(first: Duration, longest: Duration) -> impl Iterator<Item = Duration> + Send + Sync {
    // The jitter adds up to as much again.
    ExponentialBuilder::new()
        .with_min_delay(first)
        .with_max_delay(longest / 2)
        .with_jitter()
        .without_max_times()
        .build()
}

fn header_text(response: &Response<Body>, name: header::HeaderName) -> Option<&str> {
    response.headers().get(name)?.to_str().ok()
}

async fn refusal(response: Response<Body>) -> Failure {
    let code = response.status();
    let seconds = header_text(&response, header::RETRY_AFTER).and_then(|it| it.parse().ok());
    let body = read_body(response.into_body()).await.unwrap_or_default();
    // A proxy's error page, or the server's plain-text 429, is no Status.
    let status = envelope::status(&body).or_else(|| serde_json::from_slice(&body).ok());
    let status =
        status.unwrap_or_else(|| Status::failure(code.canonical_reason().unwrap_or_default(), ""));
    Failure::Refused {
        status: status.with_code(code.as_u16()).boxed(),
        retry_after: seconds.map(Duration::from_secs),
    }
}

async fn read_body(mut body: Body) -> Result<Bytes, Failure> {
    let mut bytes = Vec::new();
    while let Some(chunk) = next_chunk(&mut body).await? {
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes.into())
}

/// `None` at the end of the body.
pub(super) async fn next_chunk(body: &mut Body) -> Result<Option<Bytes>, Failure> {
    let frame = timeout(TIMEOUT, body.frame()).await;
    let frame = frame.map_err(|_| Failure::Silent(TIMEOUT))?.transpose();
    let frame = frame.map_err(|error| Failure::Unreachable(describe(&error)))?;
    Ok(frame.map(|it| it.into_data().unwrap_or_default()))
}
