//! The page at `/`. It is an empty shell, which fills itself from `/v1` with the viewer's token.

use axum::Router;
use axum::routing::get;

/// Only our own script runs, so a name that slipped into the markup would still do nothing.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
                      connect-src 'self'; base-uri 'none'; form-action 'none'; \
                      frame-ancestors 'none'";

macro_rules! script {
    ($name:literal) => {
        (concat!("/dashboard/", $name), "text/javascript; charset=utf-8", include_str!($name))
    };
}

/// The path, type and text of each file.
const FILES: [(&str, &str, &str); 14] = [
    ("/", "text/html; charset=utf-8", include_str!("index.html")),
    ("/dashboard/style.css", "text/css; charset=utf-8", include_str!("style.css")),
    ("/dashboard/icon.svg", "image/svg+xml", include_str!("icon.svg")),
    script!("main.js"),
    // The four sections.
    script!("health.js"),
    script!("decoder.js"),
    script!("finder.js"),
    script!("workers.js"),
    // What they share.
    script!("api.js"),
    script!("dom.js"),
    script!("parts.js"),
    script!("remembered.js"),
    script!("text.js"),
    script!("words.js"),
];

pub(crate) fn is_shell(path: &str) -> bool {
    FILES.iter().any(|(known, ..)| *known == path)
}

pub(crate) fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    FILES.into_iter().fold(Router::new(), |router, (path, content_type, text)| {
        let headers = [
            ("content-type", content_type),
            ("content-security-policy", POLICY),
            ("x-content-type-options", "nosniff"),
        ];
        router.route(path, get(move || async move { (headers, text) }))
    })
}
