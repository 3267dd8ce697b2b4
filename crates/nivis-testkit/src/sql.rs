//! MariaDB, MySQL and PostgreSQL servers.
//!
//! Each has an empty database `ids`, and an account `ids` with the password [`SQL_PASSWORD`] that
//! may do anything there but is no administrator. Each offers TLS with the [`Certificates`] in its
//! folder, though its URL turns TLS off so that a [`Proxy`](crate::Proxy) can read the traffic.

use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::{Certificates, Server, find_program, free_port, run};

/// Every character in it but the letters means something in a URL.
pub const SQL_PASSWORD: &str = "p@ss:/#";
/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

impl Server {
    /// Starts MariaDB, with more of its command-line options.
    pub fn mariadb(options: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut install = Command::new(find_program("mariadb-install-db", &[]));
        install.args(mysql_options(folder.path()));
        run(install.args(["--auth-root-authentication-method=normal", "--skip-test-db"])).unwrap();
        start_mysql(folder, find_program("mariadbd", &[]), options)
    }

    /// Starts MySQL itself, from the folder `$NIVIS_TEST_MYSQL`.
    pub fn mysql(options: &[&str]) -> Self {
        let (folder, program) = initialize_mysql("NIVIS_TEST_MYSQL");
        start_mysql(folder, program, &[&["--mysqlx=OFF"], options].concat())
    }

    /// Starts MySQL 5.7 with its binary log on, from the folder `$NIVIS_TEST_MYSQL_5_7`.
    pub fn mysql_5_7(options: &[&str]) -> Self {
        let (folder, program) = initialize_mysql("NIVIS_TEST_MYSQL_5_7");
        // The build from conda-forge does not find these two folders by itself.
        let base = program.ancestors().nth(2).unwrap().display();
        let messages = format!("--lc-messages-dir={base}/share/mysql");
        let plugins = format!("--plugin-dir={base}/lib/plugin");
        start_mysql(folder, program, &[&["--log-bin=log", &messages, &plugins], options].concat())
    }

    /// Starts PostgreSQL, with more settings, each as `name=value`.
    pub fn postgres(settings: &[&str]) -> Self {
        let folder = postgres_folder();
        let mut initdb = postgres_command("initdb", folder.path());
        let options = "--no-sync -D data -U postgres -E UTF8 --no-locale --auth-local=trust \
                       --auth-host=scram-sha-256";
        run(initdb.args(options.split(' '))).unwrap();
        let server = start_postgres(folder, settings);
        let role = format!("CREATE ROLE ids LOGIN PASSWORD '{SQL_PASSWORD}'");
        for sql in [&role, "CREATE DATABASE ids OWNER ids"] {
            run(&mut psql(server.folder(), server.port(), "postgres", sql)).unwrap();
        }
        server
    }

    /// Starts a streaming standby of this PostgreSQL server.
    pub fn postgres_standby(&self) -> Self {
        let folder = postgres_folder();
        let mut copy = postgres_command("pg_basebackup", folder.path());
        copy.args("--no-sync -D data -U postgres -R -c fast -h".split(' ')).arg(self.folder());
        run(copy.args(["-p", &self.port().to_string()])).unwrap();
        start_postgres(folder, &[])
    }

    /// Starts PgBouncer before this PostgreSQL server, with two connections pooled by transaction.
    pub fn pgbouncer(&self) -> Self {
        let (folder, port) = (postgres_folder(), free_port());
        let settings = format!(
            "[databases]\nids = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
             listen_port = {port}\nunix_socket_dir =\nauth_type = scram-sha-256\nauth_file = users\n\
             pool_mode = transaction\ndefault_pool_size = 2\n",
            self.port()
        );
        let path = folder.path().to_owned();
        std::fs::write(path.join("pgbouncer.ini"), settings).unwrap();
        std::fs::write(path.join("users"), format!("\"ids\" \"{SQL_PASSWORD}\"\n")).unwrap();
        let launch = move || {
            let mut pooler = postgres_command("pgbouncer", &path);
            pooler.arg("pgbouncer.ini");
            pooler
        };
        let is_ready = move || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok();
        Self::start(folder, port, url("postgres", port), launch, is_ready)
    }

    /// Runs SQL in the database `ids` as the administrator. Gives the rows, tab-separated.
    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        run(&mut self.sql_client(sql)).unwrap_or_else(|said| panic!("{sql}: {said}"))
    }

    /// The database `ids` as SQL, from the server's own dump program.
    pub fn sql_dump(&self) -> String {
        let dump = if self.url().starts_with("postgres") {
            let mut program = postgres_command("pg_dump", self.folder());
            program
                .args("--inserts --no-owner -U postgres -d ids -h".split(' '))
                .arg(self.folder());
            run(program.args(["-p", &self.port().to_string()]))
        } else {
            let mut program = Command::new(find_program("mariadb-dump", &[]));
            program.args(
                "--no-defaults --skip-ssl --compact --skip-extended-insert -u root -S".split(' '),
            );
            run(program.arg(self.folder().join("socket")).arg("ids"))
        };
        let is_noise = |line: &str| {
            line.is_empty()
                || ["--", "/*", "\\", "SET ", "SELECT "].iter().any(|s| line.starts_with(s))
        };
        dump.unwrap().lines().filter(|line| !is_noise(line)).collect::<Vec<_>>().join("\n")
    }

    /// The command by which [`sql`](Self::sql) runs.
    pub fn sql_client(&self, sql: &str) -> Command {
        if self.url().starts_with("postgres") {
            psql(self.folder(), self.port(), "ids", sql)
        } else {
            let mut client = mariadb_client(self.folder(), sql);
            client.arg("ids");
            client
        }
    }
}

fn url(scheme: &str, port: u16) -> String {
    format!("{scheme}://ids:p%40ss%3A%2F%23@127.0.0.1:{port}/ids?sslmode=disable")
}

fn is_root() -> bool {
    tempfile::tempfile().unwrap().metadata().unwrap().uid() == 0
}

fn mysql_options(folder: &Path) -> Vec<String> {
    let mut options = vec![
        "--no-defaults".to_owned(),
        format!("--datadir={}/data", folder.display()),
        // Servers that share a folder for temporary files delete each other's.
        format!("--tmpdir={}", folder.display()),
        "--innodb-buffer-pool-size=32M".to_owned(),
        "--innodb-log-file-size=8M".to_owned(),
        "--innodb-use-native-aio=OFF".to_owned(),
        "--performance-schema=OFF".to_owned(),
    ];
    options.extend(is_root().then(|| "--user=root".to_owned()));
    options
}

fn mariadb_client(folder: &Path, sql: &str) -> Command {
    let mut client = Command::new(find_program("mariadb", &[]));
    client
        .args("--no-defaults -u root -N -B --skip-ssl --default-character-set=utf8mb4".split(' '));
    client.arg("--socket").arg(folder.join("socket")).arg(format!("--execute={sql}"));
    client
}

/// Makes the data of a new server, with the `mysqld` in the folder that `variable` names.
fn initialize_mysql(variable: &str) -> (TempDir, PathBuf) {
    let programs = std::env::var_os(variable);
    let program = Path::new(&programs.expect("MySQL is missing; run scripts/test")).join("mysqld");
    let folder = tempfile::tempdir().unwrap();
    run(Command::new(&program).args(mysql_options(folder.path())).arg("--initialize-insecure"))
        .unwrap();
    (folder, program)
}

fn start_mysql(folder: TempDir, program: PathBuf, more: &[&str]) -> Server {
    let (path, port) = (folder.path().to_owned(), free_port());
    let certificates = Certificates::new(&path);
    let mut options = mysql_options(&path);
    options.extend([
        "--bind-address=127.0.0.1".to_owned(),
        "--skip-name-resolve".to_owned(),
        "--max-connections=500".to_owned(),
        format!("--port={port}"),
        format!("--server-id={port}"),
        format!("--socket={}/socket", path.display()),
        format!("--ssl-ca={}", certificates.ca()),
        format!("--ssl-cert={}", certificates.cert()),
        format!("--ssl-key={}", certificates.key()),
    ]);
    options.extend(more.iter().map(|option| (*option).to_owned()));
    let launch = move || {
        let mut server = Command::new(&program);
        server.args(&options);
        server
    };
    let is_ready = move || run(&mut mariadb_client(&path, "SELECT 1")).is_ok();
    let server = Server::start(folder, port, url("mysql", port), launch, is_ready);
    let accounts = format!(
        "SET sql_log_bin = 0; CREATE DATABASE ids; \
         CREATE USER ids IDENTIFIED BY '{SQL_PASSWORD}'; GRANT ALL ON ids.* TO ids"
    );
    run(&mut mariadb_client(server.folder(), &accounts)).unwrap();
    server
}

fn postgres_folder() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let certificates = Certificates::new(folder.path());
    if is_root() {
        let files = [certificates.key(), certificates.cert(), certificates.ca()].map(PathBuf::from);
        for path in files.iter().map(PathBuf::as_path).chain([folder.path()]) {
            chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
        }
    }
    folder
}

fn postgres_command(name: &str, folder: &Path) -> Command {
    // Debian keeps each version's programs off the PATH.
    let versions = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let newest = versions.map(|v| v.path().join("bin")).filter(|b| b.join("initdb").exists()).max();
    let mut command = Command::new(find_program(name, newest.as_deref().as_slice()));
    command.current_dir(folder).env("HOME", folder).env("PGCLIENTENCODING", "UTF8");
    if is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

fn psql(folder: &Path, port: u16, database: &str, sql: &str) -> Command {
    let mut client = postgres_command("psql", folder);
    client.args("-X -q -A -t -F \t -U postgres -h".split(' ')).arg(folder);
    client.args(["-p", &port.to_string(), "-d", database, "-c", sql]);
    client
}

fn start_postgres(folder: TempDir, more: &[&str]) -> Server {
    let (path, port) = (folder.path().to_owned(), free_port());
    let certificates = Certificates::within(&path);
    let mut settings = vec![
        "listen_addresses=127.0.0.1".to_owned(),
        "shared_buffers=16MB".to_owned(),
        "max_connections=250".to_owned(),
        // Files in its own folder, so that a killed server leaves nothing in /dev/shm.
        "dynamic_shared_memory_type=mmap".to_owned(),
        "ssl=on".to_owned(),
        format!("port={port}"),
        format!("unix_socket_directories={}", path.display()),
        format!("ssl_ca_file={}", certificates.ca()),
        format!("ssl_cert_file={}", certificates.cert()),
        format!("ssl_key_file={}", certificates.key()),
    ];
    settings.extend(more.iter().map(|setting| (*setting).to_owned()));
    let home = path.clone();
    let launch = move || {
        let mut server = postgres_command("postgres", &home);
        server.args(["-D", "data"]).args(settings.iter().flat_map(|setting| ["-c", setting]));
        server
    };
    let is_ready = move || run(&mut psql(&path, port, "postgres", "SELECT 1")).is_ok();
    Server::start(folder, port, url("postgres", port), launch, is_ready)
}
