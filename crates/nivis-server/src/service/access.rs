//! Who is asking, and what they may do.

use nivis::internal::excerpt;
use nivis::lending::Borrower;

use super::{Caller, Refusal, Service};
use crate::options::{Action, Token};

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

impl Service {
    /// The role of a caller who offers this token, or none.
    pub(crate) fn role(&self, offered: Option<&[u8]>) -> Role {
        let is = |token: &Token| offered.is_some_and(|offered| token.matches(offered));
        let options = &self.options;
        if options.admin_token.as_ref().is_some_and(is) {
            Role::Admin
        } else if options.is_open() || options.token.as_ref().is_some_and(is) {
            Role::User
        } else {
            let client = options.clients.iter().position(|client| client.tokens.iter().any(is));
            client.map_or(Role::Stranger, Role::Client)
        }
    }

    pub(super) fn permit(&self, role: Role, need: Need<'_>) -> Result<(), Refusal> {
        let reason = match (role, need) {
            (Role::Stranger, _) => return Err(Refusal::Unauthenticated),
            (Role::Client(at), _) => return self.permit_client(at, need),
            (_, Need::Borrow(_)) if !self.options.lend => {
                "lending is closed; set `lend = true` under [server], or use the token of a client \
                 that may \"borrow\""
            }
            (Role::User, Need::Admin) if self.options.admin_token.is_some() => {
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
            Need::Know(name) => (*client.may.first().unwrap_or(&Action::Issue), Some(name)),
            Need::Status => (Action::Status, None),
            Need::Admin => (Action::Admin, None),
        };
        let (lacking, key) = match name {
            _ if !client.may.contains(&action) => (format!("{:?}", action.word()), "may"),
            Some(name) if !client.owns(name) => (excerpt(name).to_string(), "generators"),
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
    /// What logs and ledgers call it.
    pub(crate) fn name(&self) -> &str {
        self.service().name_of(self.role())
    }

    /// Whether a generator or tag is its own. Lists leave out the others.
    pub(crate) fn sees(&self, name: &str) -> bool {
        match self.role() {
            Role::Stranger => false,
            Role::Client(at) => self.service().options.clients[at].owns(name),
            Role::User | Role::Admin => true,
        }
    }

    /// Whether it sees every name.
    pub(crate) fn sees_all(&self) -> bool {
        // No pattern but `*` fits an empty name.
        self.sees("")
    }

    /// Whether it is allowed `need`. A no is not counted as a refusal.
    pub(crate) fn may(&self, need: Need<'_>) -> bool {
        self.service().permit(self.role(), need).is_ok()
    }
}
