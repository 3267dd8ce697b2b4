//! Who is asking, and what they may do.

use std::sync::Arc;

use axum::http::Extensions;
use nivis::internal::excerpt;
use nivis::lending::Borrower;
use nivis::{Details, Error, ErrorKind, Name};

use super::{Caller, Protocol, Refusal, Service};
use crate::options::{Action, Owner};

/// Whose token a caller has shown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Role {
    /// Nobody's. It may ask whether the node is alive or ready, and load the dashboard's empty page.
    #[default]
    Stranger,
    /// That of the named client at this place in the options.
    Client(usize),
    /// The shared token, or none where the server asks for none.
    User,
    Admin,
}

/// What a request needs its caller to be allowed. A name is that of a generator or a tag.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Need<'a> {
    /// Any token that the server knows.
    Token,
    /// Taking IDs, and reading or making their counter.
    Issue(&'a str),
    Decode(Option<&'a str>),
    Borrow(&'a str),
    /// Learning its kind, which any use of it would show.
    Know(&'a str),
    /// Reading the state of every generator.
    Status,
    /// Changing state, and reversing scrambled IDs.
    Admin,
}

/// A role, with the service that it is a role in. A routed request carries one.
#[derive(Clone)]
pub(crate) struct Pass {
    pub service: Arc<Service>,
    pub role: Role,
}

impl Pass {
    /// The caller of a request with these extensions.
    pub(crate) fn caller(extensions: &Extensions, protocol: Protocol) -> Caller {
        let Self { service, role } = extensions.get().expect("the guard gives each request a pass");
        Caller::new(service, protocol, *role)
    }
}

/// The token in the value of an `Authorization` header.
pub(crate) fn bearer(header: &[u8]) -> Option<&[u8]> {
    let (scheme, token) = header.split_at_checked("Bearer ".len())?;
    scheme.eq_ignore_ascii_case(b"Bearer ").then(|| token.trim_ascii())
}

impl Service {
    /// The role of a caller who offers this token, or none.
    pub(crate) fn role(&self, offered: Option<&[u8]>) -> Role {
        match offered.and_then(|offered| self.options.keyring.owner(offered)) {
            Some(Owner::Admin) => Role::Admin,
            Some(Owner::Client(at)) => Role::Client(at),
            None if !self.options.is_open() => Role::Stranger,
            Some(Owner::Shared) | None => Role::User,
        }
    }

    fn is_own(&self, client: usize, name: &str) -> bool {
        self.options.clients[client].owns(name)
            && !self.accounts[client].barred.iter().any(|it| it == Name::parse(name).tag())
    }

    pub(super) fn permit(&self, role: Role, need: Need<'_>) -> Result<(), Refusal> {
        let reason = match (role, need) {
            (Role::Stranger, _) => return Err(Refusal::Unauthenticated),
            (Role::Client(at), _) => return self.permit_client(at, need),
            (_, Need::Borrow(_)) if !self.options.lend => {
                "lending is closed; set `lend = true` under [server], or use the token of a client \
                 that may \"borrow\""
            }
            (Role::User, Need::Admin) if self.options.has_admin_token => {
                "this needs the admin token"
            }
            (Role::User, Need::Admin) => {
                "this is closed, since the server has no admin token; set NIVIS_ADMIN_TOKEN on it, \
                 or use the command line"
            }
            _ => return Ok(()),
        };
        Err(Refusal::Forbidden(reason.to_owned()))
    }

    /// The answer is the same whether or not a generator exists, so it gives no name away.
    fn permit_client(&self, at: usize, need: Need<'_>) -> Result<(), Refusal> {
        let client = &self.options.clients[at];
        let (action, name) = match need {
            Need::Token => return Ok(()),
            Need::Issue(name) => (Action::Issue, Some(name)),
            Need::Decode(name) => (Action::Decode, name),
            Need::Borrow(name) => (Action::Borrow, Some(name)),
            // Any action will do, so one that it has is asked for.
            Need::Know(name) => (*client.may.first().unwrap_or(&Action::Issue), Some(name)),
            Need::Status => (Action::Status, None),
            Need::Admin => (Action::Admin, None),
        };
        let (lacking, key) = match name {
            _ if !client.may.contains(&action) => (format!("{:?}", action.word()), "may"),
            Some(name) if !self.is_own(at, name) => (excerpt(name).to_string(), "generators"),
            _ => return Ok(()),
        };
        let client = client.name();
        Err(Refusal::Forbidden(format!(
            "client {client} is not allowed {lacking}; add it to `{key}` under [clients.{client}]"
        )))
    }

    /// What a ledger calls a caller in this role.
    pub(super) fn name_of(&self, role: Role) -> &str {
        if role == Role::Admin { "admin token" } else { &self.borrower(role).client }
    }

    /// The client that a caller in this role is, to the store.
    pub(super) fn borrower(&self, role: Role) -> &Borrower {
        match role {
            Role::Client(at) => &self.options.clients[at].borrower,
            _ => &self.options.shared_borrower,
        }
    }
}

impl Caller {
    /// Whether the generator or tag `name` is the caller's own, whether or not it exists.
    pub(crate) fn sees(&self, name: &str) -> bool {
        match self.role() {
            Role::Stranger => false,
            Role::Client(at) => self.service().is_own(at, name),
            Role::User | Role::Admin => true,
        }
    }

    /// Whether it sees every name.
    pub(crate) fn sees_all(&self) -> bool {
        // No pattern but `*` fits an empty name.
        self.sees("")
    }

    /// What logs and ledgers call it.
    pub(crate) fn name(&self) -> &str {
        self.service().name_of(self.role())
    }

    /// The serials of others that may share a counter with its own serial `name`.
    #[inline]
    pub(super) fn overlaps(&self, name: &str) -> impl Iterator<Item = &str> {
        let all = self.service().account(self.role()).into_iter().flat_map(|it| &it.overlaps);
        all.filter(move |(own, _)| own == name).map(|(_, other)| other.as_str())
    }

    /// Refuses a key that would take one of its serials to the counter of another's.
    #[inline]
    pub(super) fn check_series(&self, name: &str, details: Details<'_>) -> Result<(), Refusal> {
        if self.overlaps(name).any(|other| self.service().nivis.key_leads_to(name, details, other))
        {
            return Err(Refusal::Forbidden(format!(
                "with that key, {name:?} would take the numbers of a serial that client {} is not \
                 allowed; use another key",
                self.name()
            )));
        }
        Ok(())
    }

    /// `error`, without what it says of generators that are not the caller's own.
    pub(super) fn discreet(&self, error: Error) -> Error {
        if self.sees_all() {
            return error;
        }
        let text = error.to_string();
        let text = match (error.kind(), text.split_once("\"; ")) {
            // The advice may be the nearest name, and even its absence would tell something.
            (ErrorKind::NotFound, Some((fact, _))) if fact.starts_with("there is no generator") => {
                format!("{fact}\"; check its name, or have an operator make it")
            }
            (ErrorKind::Config | ErrorKind::Conflict, _) => {
                let foreign = self.service().nivis.configured().iter().filter(|it| !self.sees(it));
                foreign.fold(text.clone(), |text, name| {
                    text.replace(&format!("{name:?}"), "(another's)")
                })
            }
            _ => return error,
        };
        Error::new(error.kind(), text)
    }

    /// Whether it is allowed `need`. A no is not counted as a refusal.
    pub(crate) fn may(&self, need: Need<'_>) -> bool {
        self.service().permit(self.role(), need).is_ok()
    }
}
