//! A value that never prints.

use std::borrow::Cow;
use std::fmt;
use std::path::{Path, PathBuf};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use secrecy::{ExposeSecret, SecretString};
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, Deserialize, Deserializer, MapAccess, Visitor};

use super::{mistake, read_text};

/// The loader hands a type of this name its scalar as written, even if that looks like a number.
pub(super) const NAME: &str = "Secret";

/// Text, usually `${VAR}`, or `{file: PATH}`. It cannot be displayed or serialized.
#[derive(Clone, Debug, Default)]
pub struct Secret {
    value: SecretString,
    file: Option<PathBuf>,
}

impl Secret {
    /// The value when it was loaded.
    pub fn expose(&self) -> &str {
        self.value.expose_secret()
    }

    /// The value now: a file is read again, since mounted tokens rotate.
    pub fn current(&self) -> String {
        let fresh = self.file.as_deref().and_then(|file| read_secret(file).ok());
        fresh.unwrap_or_else(|| self.expose().into())
    }
}

fn read_secret(file: &Path) -> std::io::Result<String> {
    Ok(read_text(file)?.trim_end_matches(['\r', '\n']).into())
}

impl From<&str> for Secret {
    fn from(value: &str) -> Self {
        Self {
            value: value.into(),
            file: None,
        }
    }
}

impl PartialEq for Secret {
    fn eq(&self, other: &Self) -> bool {
        self.expose() == other.expose()
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_newtype_struct(NAME, SecretVisitor)
    }
}

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct InFile {
    file: PathBuf,
}

struct SecretVisitor;

impl<'de> Visitor<'de> for SecretVisitor {
    type Value = Secret;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("quoted text, `${VARIABLE}` or `{file: PATH}`")
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, inner: D) -> Result<Secret, D::Error> {
        inner.deserialize_any(self)
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<Secret, E> {
        Ok(value.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Secret, A::Error> {
        let InFile { file } = InFile::deserialize(MapAccessDeserializer::new(map))?;
        let value = read_secret(&file).map_err(|error| {
            de::Error::custom(mistake(
                format!("cannot read {}: {error}", file.display()),
                "name a readable file, from the working directory or in full",
            ))
        })?;
        Ok(Secret {
            value: value.into(),
            file: Some(file),
        })
    }
}

impl JsonSchema for Secret {
    fn schema_name() -> Cow<'static, str> {
        NAME.into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "description": "Text, usually ${VARIABLE}, or a file that holds it. It is never printed.",
            "type": ["string", "number", "boolean", "object"],
            "properties": {"file": {"type": "string"}},
            "required": ["file"],
            "additionalProperties": false,
        })
    }
}
