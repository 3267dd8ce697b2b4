//! `/v1/workers`.

use axum::Json;
use nivis::Worker;
use serde::Serialize;
use utoipa::ToSchema;

use crate::service::{Caller, Refusal};

#[derive(Serialize, ToSchema)]
pub(super) struct Workers {
    workers: Vec<WorkerRow>,
}

/// A worker id and its latest holder.
#[derive(Serialize, ToSchema)]
struct WorkerRow {
    generator: String,
    worker: u64,
    /// `held`, `released` or `lapsed`.
    state: &'static str,
    pinned: bool,
    host: String,
    pid: u32,
    /// The client that it is lent to, if it is lent.
    #[serde(skip_serializing_if = "Option::is_none")]
    client: Option<String>,
    since: String,
    /// No ID at or past this time has been granted.
    until: String,
}

impl WorkerRow {
    fn new((generator, worker): (String, Worker)) -> Self {
        Self {
            generator,
            worker: worker.id,
            state: worker.state.as_str(),
            pinned: worker.pinned,
            client: worker.current.holder.client().map(Into::into),
            host: worker.current.holder.host,
            pid: worker.current.holder.pid,
            since: worker.current.start.to_string(),
            until: worker.current.horizon.to_string(),
        }
    }
}

/// Who holds which worker id, on every node
#[utoipa::path(
    get, path = "/v1/workers", operation_id = "workers", tag = "state",
    responses((status = 200, description = "Every worker id ever claimed", body = Workers)),
)]
pub(super) async fn list(caller: Caller) -> Result<Json<Workers>, Refusal> {
    let workers = caller.workers().await?.into_iter().map(WorkerRow::new).collect();
    Ok(Json(Workers { workers }))
}
