use std::process::Command;

use nivis_testkit::{Certificates, Client, Node};

use crate::{Site, assert_problem, refused};

const TOKENS: [(&str, &str); 2] =
    [("NIVIS_TOKEN", "user-s3cret"), ("NIVIS_ADMIN_TOKEN", "root-s3cret")];
const USER: &str = "Authorization: Bearer user-s3cret";
const ADMIN: &str = "authorization: bearer root-s3cret";
const JSON: &str = "Content-Type: application/json";

#[test]
fn with_a_token_set_only_the_probes_and_the_shell_are_open() {
    let site = Site::new("[generators.invoices]\nkind = 'serial'\nledger = true");
    let mut node = Node::start(site.serve().envs(TOKENS).env("NIVIS_LOG", "trace"));
    let mut seen = String::new();
    let document = node.request("GET", "/openapi.json", &[USER], "").json();
    let documented = document["paths"].as_object().unwrap().iter();
    let paths = documented
        .filter(|(path, item)| item["get"].is_object() && !path.ends_with('z'))
        .map(|(path, _)| path.replace("{name}", "invoices").replace("{id}", "175928847299117063"));
    let paths: Vec<_> = paths.chain(["/openapi.json".to_owned()]).collect();
    assert!(paths.len() >= 8, "{paths:?}");
    for path in &paths {
        for wrong in [
            "X-Other: 1",
            "Authorization: Bearer",
            "Authorization: Bearer user-s3cre",
            "Authorization: Bearer user-s3cret2",
            "Authorization: Basic user-s3cret",
        ] {
            let reply = node.request("GET", path, &[wrong], "");
            assert_problem(&reply, 401, "unauthenticated", "Authorization: Bearer");
            assert_eq!(reply.header("www-authenticate"), Some("Bearer"));
            seen += &reply.body;
        }
        for right in [USER, ADMIN] {
            let reply = node.request("GET", path, &[right], "");
            assert_eq!(reply.status, 200, "{path}: {reply:?}");
            seen += &reply.body;
        }
    }
    assert_eq!(node.get("/no/such/route").status, 401);
    for path in ["/healthz", "/readyz", "/", "/dashboard/main.js"] {
        let reply = node.get(path);
        assert_eq!(reply.status, 200, "{path}");
        assert!(!reply.body.contains("ids.db") && !reply.body.contains("invoices"), "{path}");
    }
    node.stop();
    assert!(!(seen + &node.log()).contains("s3cre"));
}

#[test]
fn a_token_counts_for_its_own_request_alone() {
    let site = Site::new("");
    let node = Node::start(site.serve().envs(TOKENS));
    let mut client = Client::connect(node.http()).unwrap();
    assert_eq!(client.request("GET", "/v1/ids/snowflake", &[USER], "").unwrap().status, 200);
    assert_eq!(client.get("/v1/ids/snowflake").unwrap().status, 401);
}

#[test]
fn changing_state_and_unscrambling_need_the_admin_token() {
    let site = Site::new(
        "[generators.tickets]\nkind = 'segment'\nscramble = { key_file = 'key', digits = 12 }",
    );
    site.write("key", &"2b".repeat(16));
    let start = |tokens: &[(&str, &str)]| Node::start(site.serve().envs(tokens.iter().copied()));
    let ticket = start(&[]).get("/v1/ids/tickets").ids().remove(0);
    let decode = format!("/v1/decode/{ticket}?generator=tickets");
    let attempts = |node: &Node, header: &str| {
        [
            node.request("POST", "/v1/counters", &[header, JSON], r#"{"name":"orders"}"#),
            node.request("POST", "/v1/counters/orders/raise", &[header, JSON], r#"{"to":"5000"}"#),
            node.request("GET", &decode, &[header], ""),
        ]
    };
    for (tokens, header, status, code, detail) in [
        (&TOKENS[..0], ADMIN, 403, "forbidden", "the server has no admin token"),
        (&TOKENS[..1], USER, 403, "forbidden", "the server has no admin token"),
        (&TOKENS[1..], USER, 403, "forbidden", "needs the admin token"),
        (&TOKENS[..], USER, 403, "forbidden", "needs the admin token"),
        (&TOKENS[..], "X-Other: 1", 401, "unauthenticated", "missing or wrong"),
    ] {
        for reply in attempts(&start(tokens), header) {
            assert_problem(&reply, status, code, detail);
        }
    }
    let node = start(&TOKENS);
    assert_eq!(attempts(&node, ADMIN).map(|reply| reply.status), [201, 200, 200]);
    assert_eq!(node.request("GET", "/v1/ids/orders", &[USER], "").ids(), ["5000"]);
}

#[test]
fn a_token_file_is_read_as_editors_save_it() {
    let site = Site::new("[server]\ntoken_file = 'token'");
    site.write("token", "\u{feff}user-s3cret \r\n");
    let node = site.start();
    assert_eq!(node.get("/metrics").status, 401);
    assert_eq!(node.request("GET", "/metrics", &[USER], "").status, 200);
}

#[test]
fn a_token_that_cannot_protect_stops_the_start() {
    for (config, variables, message) in [
        ("[server]\ntoken_env = 'UNSET'", &[][..], "UNSET is not set"),
        ("", &[("NIVIS_TOKEN_FILE", "missing")], "cannot read missing"),
        ("", &[("NIVIS_TOKEN", "s3cret"), ("NIVIS_ADMIN_TOKEN", "s3cret")], "are the same"),
        ("", &[("NIVIS_TOKEN", "s3cret word")], "cannot travel in a header"),
    ] {
        let (code, log) = refused(Site::new(config).serve().envs(variables.iter().copied()));
        assert_eq!(code, 2);
        assert!(log.contains(message) && !log.contains("s3cret"), "{log}");
    }
}

#[test]
fn tls_covers_every_listener() {
    let (site, elsewhere) = (Site::new(""), Site::new(""));
    let certificates = Certificates::new(site.0.path());
    let mut serve = site.serve();
    serve
        .env("NIVIS_TLS_CERT_FILE", certificates.cert())
        .env("NIVIS_TLS_KEY_FILE", certificates.key());
    let node = Node::start(&mut serve);
    for (flag, version) in [("--http1.1", "1.1"), ("--http2", "2")] {
        let output = Command::new("curl")
            .args(["-sS", "--noproxy", "*", flag, "-w", " %{http_version}", "--cacert"])
            .arg(certificates.ca())
            .arg(format!("https://{}/v1/ids/snowflake?count=50000", node.http()))
            .output()
            .unwrap();
        let text = String::from_utf8(output.stdout).unwrap();
        assert!(text.ends_with(&format!("\"]}} {version}")), "{}", output.stderr.escape_ascii());
        assert_eq!(text.split(',').count(), 50_000);
    }
    assert!(Client::connect(node.http()).unwrap().get("/healthz").is_err(), "served in the clear");

    let other = Certificates::new(elsewhere.0.path());
    let (code, log) = refused(serve.env("NIVIS_TLS_KEY_FILE", other.key()));
    assert_eq!(code, 2);
    assert!(log.contains("check that the key belongs to the first certificate"), "{log}");
}

#[test]
fn curl_gets_the_refusal_of_a_post_over_http2() {
    let site = Site::new("");
    let certificates = Certificates::new(site.0.path());
    let tls =
        [("NIVIS_TLS_CERT_FILE", certificates.cert()), ("NIVIS_TLS_KEY_FILE", certificates.key())];
    let node = Node::start(site.serve().envs(TOKENS).envs(tls));
    // Longer than one frame, so that the server could answer before curl has sent it all.
    site.write("long", &" ".repeat(100_000));
    for (header, path, status) in [
        (USER, "/v1/counters", "403"),
        ("Authorization: Bearer wrong", "/v1/ids/ulid", "401"),
        (USER, "/v1/absent", "404"),
    ] {
        for body in [r#"{"name":"orders"}"#, "@long"].repeat(5) {
            let mut curl = Command::new("curl");
            curl.current_dir(site.0.path())
                .args(["-sS", "--noproxy", "*", "--http2", "-w", " %{http_version} %{http_code}"])
                .args(["--cacert", &certificates.ca(), "-H", header, "-d", body])
                .arg(format!("https://{}{path}", node.http()));
            let said = nivis_testkit::run(&mut curl).unwrap();
            assert!(said.trim_end().ends_with(&format!("}} 2 {status}")), "{said}");
        }
    }
}
