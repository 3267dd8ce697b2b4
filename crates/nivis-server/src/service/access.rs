//! Who is asking, and what they may do.

use super::{Refusal, Service};
use crate::options::Token;

/// What a caller may do. Each role may do all that the one before it may.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Role {
    /// Asking whether the node is alive or ready, and loading the dashboard's empty page.
    #[default]
    Stranger,
    /// Taking and decoding IDs, and reading state.
    User,
    /// Changing state, and reversing scrambled IDs.
    Admin,
}

impl Service {
    /// The role of a caller who offers this token, or none.
    pub(crate) fn role(&self, offered: Option<&[u8]>) -> Role {
        let is = |token: &Option<Token>| {
            token.as_ref().zip(offered).is_some_and(|(token, offered)| token.matches(offered))
        };
        match (is(&self.options.admin_token), is(&self.options.token)) {
            (true, _) => Role::Admin,
            (false, user) if user || self.options.token.is_none() => Role::User,
            _ => Role::Stranger,
        }
    }

    pub(super) fn permit(&self, role: Role, needed: Role) -> Result<(), Refusal> {
        Err(match role {
            _ if role >= needed => return Ok(()),
            Role::Stranger => Refusal::Unauthenticated,
            _ if self.options.admin_token.is_some() => {
                Refusal::Forbidden("this needs the admin token")
            }
            _ => Refusal::Forbidden(
                "this is closed, since the server has no admin token; set NIVIS_ADMIN_TOKEN on \
                 it, or use the command line",
            ),
        })
    }
}
