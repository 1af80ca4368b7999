//! The name of a tenant or function: a lower-case DNS label, and so safe in hosts, paths and labels.

use std::borrow::Borrow;
use std::fmt;
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

const MAX_LEN: usize = 63;

/// A lower-case DNS label.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
#[serde(into = "String", try_from = "String")]
#[schema(value_type = String, pattern = "^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$")]
pub struct Name(Arc<str>);

impl Name {
    /// The tenant that every new data folder has.
    pub const DEFAULT_TENANT: &str = "default";

    pub fn default_tenant() -> Self {
        Self(Self::DEFAULT_TENANT.into())
    }

    /// The name nearest to a file's stem: `My_App.wasm` gives `my-app`.
    pub fn of_file(path: &Path) -> Result<Self, String> {
        Self::nearest(&path.file_stem().unwrap_or_default().to_string_lossy())
    }

    /// The name nearest to a folder's, which need not be there yet: `Café 2.0` gives `cafe-2-0`.
    pub fn of_folder(path: &Path) -> Result<Self, String> {
        let whole = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        Self::nearest(&whole.file_name().unwrap_or_default().to_string_lossy())
    }

    fn nearest(text: &str) -> Result<Self, String> {
        let plain = deunicode::deunicode(text).to_ascii_lowercase();
        let words: Vec<_> = plain
            .split(|letter: char| !letter.is_ascii_alphanumeric())
            .filter(|word| !word.is_empty())
            .collect();
        words.join("-").parse()
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Name {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
        if (1..=MAX_LEN).contains(&text.len())
            && text.bytes().all(allowed)
            && text.trim_matches('-') == text
        {
            return Ok(Self(text.into()));
        }
        Err(format!(
            "{text:?} is not a valid name; use 1 to {MAX_LEN} lower-case letters, digits and hyphens, with no hyphen at either end"
        ))
    }
}

impl Borrow<str> for Name {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

crate::input::as_text!(Name);
