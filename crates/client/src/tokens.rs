//! Bearer tokens for the HTTP API.

use std::time::Duration;

use postroad_protocol::call;

use crate::{Client, Result, TokenInfo};

impl Client {
    /// Makes a bearer token with which a user calls the HTTP API. It cannot be shown again.
    pub async fn new_token(&self, user: &str) -> Result<String> {
        Ok(self.call(call::NewToken { name: user.to_owned() }).await?.0)
    }

    /// The same with its id, and for a limited time if `expires` is given.
    pub async fn issue_token(&self, user: &str, expires: Option<Duration>) -> Result<Token> {
        self.call(call::IssueToken { name: user.to_owned(), expires }).await.map(Token)
    }

    /// A user's bearer tokens, oldest first, for that user or an administrator.
    pub async fn tokens(&self, user: &str) -> Result<Vec<TokenInfo>> {
        self.query(call::ListTokens { name: user.to_owned() }).await
    }

    /// Ends one bearer token, and all that was begun with it.
    pub async fn revoke_token(&self, user: &str, id: &str) -> Result<()> {
        self.call(call::RevokeToken { name: user.to_owned(), id: id.to_owned() }).await
    }

    /// Ends all of a user's bearer tokens.
    pub async fn revoke_tokens(&self, user: &str) -> Result<()> {
        self.call(call::RevokeTokens { name: user.to_owned() }).await
    }
}

/// A new bearer token. `Debug` does not show its secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Token(call::IssuedToken);

impl Token {
    /// What to send as `Authorization: Bearer`.
    pub fn secret(&self) -> &str {
        &self.0.token.0
    }

    /// Its id and times.
    pub fn info(&self) -> &TokenInfo {
        &self.0.info
    }
}
