//! The standard health service. It says what `/readyz` says.

use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::{self, BoxStream, StreamExt};
use tonic::{Request, Response, Status};
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::{HealthCheckRequest, HealthCheckResponse, health_server};

use super::proto::ids_server::SERVICE_NAME;
use crate::service::Service;

/// How often a watch looks for a change.
const WATCH_PERIOD: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub(super) struct Health(pub Arc<Service>);

impl Health {
    async fn status(&self, name: &str) -> ServingStatus {
        match name {
            "" | SERVICE_NAME if self.0.latest().readiness().await.is_ready() => {
                ServingStatus::Serving
            }
            "" | SERVICE_NAME => ServingStatus::NotServing,
            _ => ServingStatus::ServiceUnknown,
        }
    }

    /// The first status that differs from `last`, or `None` once the server is stopping.
    async fn changed(&self, name: &str, last: Option<ServingStatus>) -> Option<ServingStatus> {
        loop {
            let status = self.status(name).await;
            if Some(status) != last {
                return Some(status);
            }
            if self.0.shutdown().draining.has_begun() {
                return None;
            }
            let _ = tokio::time::timeout(WATCH_PERIOD, self.0.draining()).await;
        }
    }
}

#[tonic::async_trait]
impl health_server::Health for Health {
    type WatchStream = BoxStream<'static, Result<HealthCheckResponse, Status>>;

    async fn check(
        &self,
        request: Request<HealthCheckRequest>,
    ) -> Result<Response<HealthCheckResponse>, Status> {
        match self.status(&request.get_ref().service).await {
            ServingStatus::ServiceUnknown => {
                Err(Status::not_found(format!("no such service; ask for {SERVICE_NAME} or \"\"")))
            }
            status => Ok(Response::new(HealthCheckResponse { status: status.into() })),
        }
    }

    async fn watch(
        &self,
        request: Request<HealthCheckRequest>,
    ) -> Result<Response<Self::WatchStream>, Status> {
        let start = (self.clone(), request.into_inner().service, None);
        let changes = stream::unfold(start, |(health, name, last)| async move {
            let status = health.changed(&name, last).await?;
            Some((Ok(HealthCheckResponse { status: status.into() }), (health, name, Some(status))))
        });
        Ok(Response::new(changes.boxed()))
    }
}
