//! What a server says of a skill.

use mcp_core::json::JsonObject;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

/// The entry for one skill. It is identified by its server and its URI, not by its name.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Skill {
    /// Where its `SKILL.md` is.
    pub uri: String,
    /// All the front matter of its `SKILL.md`.
    #[serde(default)]
    pub frontmatter: JsonObject,
    /// Its files. A user's approval of the skill holds for as long as this is unchanged.
    #[serde(default)]
    pub resources: Manifest,
}

impl Skill {
    /// An entry.
    pub fn new(uri: impl Into<String>, frontmatter: JsonObject, resources: Manifest) -> Self {
        Self { uri: uri.into(), frontmatter, resources }
    }

    /// Its name, which other skills may share.
    pub fn name(&self) -> &str {
        self.field("name")
    }

    /// What it does, and when to use it.
    pub fn description(&self) -> &str {
        self.field("description")
    }

    fn field(&self, key: &str) -> &str {
        self.frontmatter.get(key).and_then(Value::as_str).unwrap_or_default()
    }
}

/// What an entry says of a skill's files.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(from = "Value")]
#[non_exhaustive]
pub enum Manifest {
    /// Every file, `SKILL.md` included.
    Files(Vec<SkillFile>),
    /// The files are generated, so they cannot be verified.
    Dynamic,
    /// Anything else. Such a skill cannot be loaded, but the rest of its list can.
    #[default]
    Invalid,
}

impl From<Value> for Manifest {
    fn from(value: Value) -> Self {
        if value == "dynamic" {
            Self::Dynamic
        } else {
            serde_json::from_value(value).map_or(Self::Invalid, Self::Files)
        }
    }
}

impl Serialize for Manifest {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Files(files) => files.serialize(serializer),
            Self::Dynamic => serializer.serialize_str("dynamic"),
            Self::Invalid => serializer.serialize_none(),
        }
    }
}

/// One file of a skill.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SkillFile {
    /// Where it is.
    pub uri: String,
    /// `sha256:` and the hash of its bytes, in lower-case hexadecimal.
    pub digest: String,
    /// How many bytes it has.
    pub size: u64,
}

impl SkillFile {
    /// Describes the file at `uri` that holds `bytes`.
    pub fn new(uri: impl Into<String>, bytes: &[u8]) -> Self {
        let hash: String = Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect();
        Self { uri: uri.into(), digest: format!("sha256:{hash}"), size: bytes.len() as u64 }
    }
}
