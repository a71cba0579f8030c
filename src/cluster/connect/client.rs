//! Builds the HTTP client, and builds it again when a credential plugin's credential has expired.

use std::sync::Arc;

use http::{Request, Response, StatusCode};
use hyper_util::{
    client::legacy::{self, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use kube::{
    Client, Config,
    client::{Body, ConfigExt},
};
use parking_lot::Mutex;
use tower::{BoxError, ServiceBuilder};
use tower_http::decompression::DecompressionLayer;

use crate::cluster::error::describe;

/// A connection's buffer would grow to 400 kB with one list and stay so, and a slow server has us
/// open hundreds of connections.
const LARGEST_BUFFER: usize = 32 << 10;

pub fn build(config: Config) -> Result<Client, kube::Error> {
    let client = with_fresh_credentials(config.clone())?;
    if config.auth_info.exec.is_none() {
        return Ok(client);
    }
    let namespace = config.default_namespace.clone();
    let current = Mutex::new(Arc::new(client));
    let renewing = Arc::new(RenewingClient { config, current });
    let service = tower::service_fn(move |request| renewing.clone().send(request));
    Ok(Client::new(service, namespace))
}

/// Why [`build`] failed.
pub fn explain(error: &kube::Error) -> String {
    let cause = describe(error);
    // rustls gives this cause no type of its own.
    if cause.contains("UnsupportedCertVersion") {
        return "the client certificate is X.509 version 1, as MicroK8s issues, and only version 3 \
                is supported; get a new one with a CertificateSigningRequest, or use a token from \
                `kubectl create token`"
            .to_owned();
    }
    cause
}

/// kube renews a plugin's token, but keeps its client certificate for good. So, as client-go does,
/// this runs the plugin again when the server answers 401.
struct RenewingClient {
    config: Config,
    current: Mutex<Arc<Client>>,
}

impl RenewingClient {
    async fn send(self: Arc<Self>, request: Request<Body>) -> Result<Response<Body>, kube::Error> {
        let (parts, body) = request.into_parts();
        let retry = (body.try_clone()).map(|body| Request::from_parts(parts.clone(), body));
        let client = self.current.lock().clone();
        let response = client.send(Request::from_parts(parts, body)).await?;
        match retry {
            Some(retry) if response.status() == StatusCode::UNAUTHORIZED => {
                self.renew(&client)?.send(retry).await
            }
            _ => Ok(response),
        }
    }

    /// Requests that were refused together share one renewal.
    fn renew(&self, refused: &Arc<Client>) -> Result<Arc<Client>, kube::Error> {
        let mut current = self.current.lock();
        if Arc::ptr_eq(&current, refused) {
            *current = Arc::new(with_fresh_credentials(self.config.clone())?);
        }
        Ok(current.clone())
    }
}

/// kube's own client, but with small buffers and `TCP_NODELAY`, for which it has no settings. Without
/// the latter, the first request on each new connection waits 40 ms for a delayed acknowledgement.
fn with_fresh_credentials(config: Config) -> Result<Client, kube::Error> {
    if config.proxy_url.is_some() {
        return Client::try_from(config);
    }
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let connections = legacy::Builder::new(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .http1_max_buf_size(LARGEST_BUFFER)
        .build(config.rustls_https_connector_with_connector(tcp)?);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .layer(DecompressionLayer::new().gzip(!config.disable_compression))
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(connections);
    Ok(Client::new(service, config.default_namespace))
}
