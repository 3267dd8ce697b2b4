//! PostgreSQL's URLs and variables, tried with `psql` and with `nivis`.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use nivis_testkit::{Certificates, SQL_PASSWORD, Server, find_program, run};

#[test]
#[ignore = "needs PostgreSQL; run scripts/test"]
fn nivis_connects_where_psql_does_and_nowhere_else() {
    let server = Server::postgres(&[]);
    let home = tempfile::tempdir().unwrap();
    let (own, foreign) = (Certificates::within(server.folder()), Certificates::new(home.path()));
    let (own, foreign, port) = (own.ca(), foreign.ca(), server.port());
    let sockets = server.folder().display();
    let check = |connects: bool, url: &str, variables: &str| {
        let mut psql = Command::new(find_program("psql", &[]));
        psql.args(["-Xw", "-c", "SELECT 1", url]);
        let mut nivis = Command::new(env!("CARGO_BIN_EXE_nivis"));
        nivis.args(["--store", url, "next", "serial"]);
        for mut command in [psql, nivis] {
            command.env_clear().env("HOME", home.path()).current_dir(&home);
            let outcome =
                run(command.envs(variables.split(' ').filter_map(|it| it.split_once('='))));
            assert_eq!(outcome.is_ok(), connects, "{url} with {variables}: {outcome:?}");
        }
    };
    let url = format!("postgres://ids@127.0.0.1:{port}/ids");
    let password = format!("PGPASSWORD={SQL_PASSWORD}");

    let place = format!("PGPORT={port} PGDATABASE=ids PGUSER=ids {password}");
    check(true, "postgres://127.0.0.1", &place);
    check(true, "postgres://", &format!("PGHOST=127.0.0.1 {place}"));
    check(true, &format!("postgres:///ids?host={sockets}&port={port}&user=ids"), "");
    let options = "target_session_attrs=read-write&connect_timeout=60&application_name=shop";
    check(true, &format!("{url}?{options}"), &password);
    check(false, &format!("{url}?target_session_attrs=standby"), &password);

    let by_name = url.replace("127.0.0.1", "elsewhere.invalid") + "?hostaddr=127.0.0.1";
    for (connects, url, variables) in [
        (true, &url, "PGSSLMODE=allow".to_owned()),
        (true, &url, format!("PGSSLROOTCERT={foreign}")),
        (true, &url, format!("PGSSLMODE=require PGSSLROOTCERT={own}")),
        (false, &url, format!("PGSSLMODE=require PGSSLROOTCERT={foreign}")),
        (false, &url, "PGSSLMODE=verify_full".to_owned()),
        (false, &url, "PGSSLMODE=verified".to_owned()),
        (true, &by_name, format!("PGSSLMODE=verify-ca PGSSLROOTCERT={own}")),
        (false, &by_name, format!("PGSSLMODE=verify-full PGSSLROOTCERT={own}")),
        // The system's authorities do not count beside those of the variable.
        (false, &url, format!("PGSSLMODE=require PGSSLROOTCERT={foreign} SSL_CERT_FILE={own}")),
    ] {
        check(connects, url, &format!("{password} {variables}"));
    }

    let root = home.path().join(".postgresql/root.crt");
    std::fs::create_dir(root.parent().unwrap()).unwrap();
    for (connects, authority) in [(false, &foreign), (true, &own)] {
        std::fs::copy(authority, &root).unwrap();
        check(connects, &format!("{url}?sslmode=require"), &password);
    }

    let file = home.path().join(".pgpass");
    let line =
        format!("*:1:*:*:wrong\n127.0.0.1:{port}:*:ids:{}\n", SQL_PASSWORD.replace(':', "\\:"));
    std::fs::write(&file, line).unwrap();
    for (connects, mode) in [(false, 0o644), (true, 0o600)] {
        std::fs::set_permissions(&file, PermissionsExt::from_mode(mode)).unwrap();
        check(connects, &url, "");
    }

    server.sql("CREATE SCHEMA apart AUTHORIZATION ids");
    check(true, &url, "PGOPTIONS=-csearch_path=apart");
    assert_eq!(server.sql("SELECT count(*) FROM apart.nivis_serials"), "1");
}
