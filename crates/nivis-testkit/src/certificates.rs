//! A throw-away certificate authority.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{fake_clock, run};

const REQUEST: &str = "req -config openssl.cnf -nodes";

/// An authority, and a certificate from it that serves for `127.0.0.1` and as a client's.
pub struct Certificates(PathBuf);

impl Certificates {
    /// Makes them with `openssl`, as files in `folder`.
    pub fn new(folder: &Path) -> Self {
        // A fixed configuration, since the system's would mark every certificate an authority.
        std::fs::write(folder.join("openssl.cnf"), "[req]\ndistinguished_name = dn\n[dn]\n")
            .unwrap();
        let made = Self::within(folder);
        made.openssl(&format!(
            "{REQUEST} -x509 -days 2 -newkey rsa:2048 -subj /CN=authority -keyout ca-key.pem \
             -out ca.pem -addext basicConstraints=critical,CA:TRUE"
        ));
        made.openssl(&format!(
            "{REQUEST} -x509 -days 2 -newkey rsa:2048 -subj /CN=ids -keyout key.pem -out cert.pem \
             -CA ca.pem -CAkey ca-key.pem -addext subjectAltName=IP:127.0.0.1"
        ));
        // MySQL 5.7 reads a key only in its older form.
        made.openssl("rsa -traditional -in key.pem -out key.pem");
        made
    }

    /// Replaces the certificate by one of X.509 version 1, from the same authority.
    pub fn reissue_as_version_1(&self) {
        // OpenSSL writes version 1 by default until 3.1, and only on request from 3.2.
        let help = Command::new("openssl").args(["req", "-help"]).output().unwrap();
        let has_flag =
            String::from_utf8_lossy(&[help.stdout, help.stderr].concat()).contains("-x509v1");
        let flag = if has_flag { "-x509v1" } else { "-x509" };
        self.openssl(&format!(
            "{REQUEST} {flag} -days 2 -key key.pem -subj /CN=127.0.0.1 -out cert.pem -CA ca.pem \
             -CAkey ca-key.pem"
        ));
    }

    /// Replaces the certificate by one that signs itself, and that is valid for two days from
    /// `days_ago`. By default, OpenSSL marks such a certificate as an authority.
    pub fn reissue_self_signed(&self, is_authority: bool, days_ago: u32) {
        let mark = if is_authority { "TRUE" } else { "FALSE" };
        let arguments = format!(
            "{REQUEST} -x509 -days 2 -key key.pem -subj /CN=ids -out cert.pem \
             -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:{mark}"
        );
        let mut openssl = Command::new("openssl");
        fake_clock(&mut openssl).env("FAKETIME", format!("-{days_ago}d"));
        run(openssl.current_dir(&self.0).args(arguments.split(' '))).unwrap();
    }

    fn openssl(&self, arguments: &str) {
        run(Command::new("openssl").current_dir(&self.0).args(arguments.split(' '))).unwrap();
    }

    /// Those already made in `folder`.
    pub fn within(folder: &Path) -> Self {
        Self(folder.to_owned())
    }

    /// The path of the authority's certificate.
    pub fn ca(&self) -> String {
        self.path("ca.pem")
    }

    /// The path of the certificate that it signed.
    pub fn cert(&self) -> String {
        self.path("cert.pem")
    }

    /// The path of that certificate's key.
    pub fn key(&self) -> String {
        self.path("key.pem")
    }

    fn path(&self, name: &str) -> String {
        self.0.join(name).display().to_string()
    }
}
