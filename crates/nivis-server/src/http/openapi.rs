//! `/openapi.json`, made from the handlers and the types that they return.

use axum::Json;
use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{self, Content, Ref, ResponseBuilder};

use super::problem::{self, Problem};
use super::{admin, changes, counters, decoding, grants, ids, ledgers, overview, state, workers};

#[derive(OpenApi)]
#[openapi(
    info(title = "nivis", description = "Unique IDs that cannot repeat."),
    paths(
        ids::get,
        ids::post,
        grants::borrow,
        grants::renew,
        grants::release,
        decoding::decode,
        decoding::decode_many,
        decoding::bounds,
        state::generators,
        state::generator,
        overview::health,
        overview::search,
        overview::caller,
        state::layouts,
        workers::list,
        counters::list,
        admin::add,
        admin::raise,
        admin::step,
        admin::retire,
        changes::list,
        ledgers::list,
        ledgers::gaps,
        ledgers::void,
        state::healthz,
        state::readyz,
        state::metrics,
    ),
    components(schemas(Problem)),
    security((), ("token" = [])),
)]
struct Api;

/// The refusals that any route under `/v1` may give.
const PROBLEMS: [(&str, &str); 9] = [
    ("400", "Bad input"),
    ("401", "The token is missing or wrong"),
    ("403", "The token does not allow this"),
    ("404", "No such generator or counter"),
    ("409", "Used up, or in conflict with the store"),
    ("413", "The body is too large"),
    ("429", "The client's rate is used up for `Retry-After` seconds"),
    ("500", "The store is unusable until someone mends it"),
    ("503", "Try again after `Retry-After` seconds, or on another node"),
];

pub(super) async fn document() -> Json<openapi::OpenApi> {
    let mut api = Api::openapi();
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    api.components.get_or_insert_default().add_security_scheme("token", bearer);
    for (path, item) in &mut api.paths.paths {
        let takes_body = item.post.as_ref().is_some_and(|post| post.request_body.is_some());
        let applies = |status: &str| match status {
            "429" => matches!(path.as_str(), "/v1/ids/{name}" | "/v1/grants/{name}"),
            "401" | "403" if path == "/metrics" => true,
            _ => path.starts_with("/v1/") && (status != "413" || takes_body),
        };
        for operation in [&mut item.get, &mut item.post].into_iter().flatten() {
            for (status, description) in PROBLEMS.into_iter().filter(|row| applies(row.0)) {
                let content = Content::new(Some(Ref::from_schema_name("Problem")));
                let response = ResponseBuilder::new()
                    .description(description)
                    .content(problem::CONTENT_TYPE, content);
                operation.responses.responses.insert(status.to_owned(), response.build().into());
            }
        }
    }
    Json(api)
}
