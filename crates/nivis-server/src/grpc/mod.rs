//! gRPC on the HTTP port: `nivis.v1.Ids`, health and reflection.

mod health;
mod ids;

use std::convert::Infallible;
use std::sync::Arc;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{Request, State};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use http_body_util::BodyExt;
use hyper::body::Frame;
use tonic::server::NamedService;
use tonic::{Code, Status};
use tonic_health::pb::health_server::HealthServer;
use tonic_reflection::server::Builder;

use self::proto::ids_server::IdsServer;
use crate::listener::MAX_REQUEST_BYTES;
use crate::service::{Class, Refusal, Service, Usage};

mod proto {
    tonic::include_proto!("nivis.v1");
    pub const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("descriptors");
}

/// The gRPC routes. The caller's token is checked before a request reaches them.
pub(crate) fn routes<S: Clone + Send + Sync + 'static>(service: &Arc<Service>) -> Router<S> {
    const BUILT_IN: &str = "the descriptors are built with the program";
    let reflection = || {
        Builder::configure()
            .register_encoded_file_descriptor_set(proto::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let limit = MAX_REQUEST_BYTES;
    let ids = IdsServer::new(ids::Ids);
    let health = HealthServer::new(health::Health(service.clone()));
    let (v1, v1alpha) = (reflection().build_v1(), reflection().build_v1alpha());
    Router::new()
        .merge(route(ids.max_decoding_message_size(limit)))
        .route_layer(from_fn_with_state(service.clone(), count_unsent))
        .merge(route(health.max_decoding_message_size(limit)))
        .merge(route(v1.expect(BUILT_IN).max_decoding_message_size(limit)))
        .merge(route(v1alpha.expect(BUILT_IN).max_decoding_message_size(limit)))
}

/// The reply to a call that is refused before it reaches its method.
pub(crate) fn refuse(refusal: Refusal) -> Response {
    Status::from(refusal).into_http()
}

impl From<Refusal> for Status {
    fn from(refusal: Refusal) -> Self {
        let code = match refusal.class() {
            Class::Unauthenticated => Code::Unauthenticated,
            Class::Forbidden => Code::PermissionDenied,
            Class::InvalidInput => Code::InvalidArgument,
            Class::NotFound => Code::NotFound,
            Class::Conflict => Code::FailedPrecondition,
            Class::Exhausted => Code::OutOfRange,
            Class::TryAgain => Code::Unavailable,
            Class::OverRate => Code::ResourceExhausted,
            Class::Broken => Code::Internal,
        };
        Self::new(code, refusal.to_string())
    }
}

/// Puts batches that a client has not read under the limits on unsent replies and slow clients.
async fn count_unsent(
    State(service): State<Arc<Service>>,
    request: Request,
    next: Next,
) -> Response {
    let replies = request.extensions().get::<Usage>().cloned();
    let hold = move |frame: Frame<Bytes>| {
        frame.map_data(|data| service.unsent_bytes().hold(data, replies.as_ref()))
    };
    next.run(request).await.map(|body| Body::new(body.map_frame(hold)))
}

fn route<S, T>(server: T) -> Router<S>
where
    S: Clone + Send + Sync + 'static,
    T: NamedService + Clone + Send + Sync + 'static,
    T: tower::Service<Request, Error = Infallible, Response: IntoResponse, Future: Send>,
{
    Router::new().route_service(&format!("/{}/{{method}}", T::NAME), server)
}
