//! The thin connection interface that both databases implement.

use anyhow::{Context, Result, bail};
use serde::de::DeserializeOwned;

use crate::shape::time::Timestamp;

/// A connection inside a transaction. Statements name their parameters `$1`, `$2` and so on.
pub trait Db: Send {
    /// Runs one statement, and returns how many rows it changed.
    fn execute(&mut self, sql: &str, params: &[Value]) -> Result<u64>;

    fn query(&mut self, sql: &str, params: &[Value]) -> Result<Vec<Row>>;

    /// Ends a `SELECT` so that it claims its rows, and passes over those that another daemon holds.
    fn skip_locked(&self) -> &'static str;

    /// Runs a query that always has a row.
    fn one(&mut self, sql: &str, params: &[Value]) -> Result<Row> {
        let row = self.query(sql, params)?.into_iter().next();
        row.context("the store lacks a row that it must have")
    }
}

/// The parameters of a statement: `params![id, name, now]`.
#[macro_export]
macro_rules! params {
    ($($param:expr),* $(,)?) => { &[$($crate::store::Value::from($param)),*] };
}

/// Times are stored as milliseconds and booleans as 0 or 1, both in `BIGINT` columns.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Null,
    Int(i64),
    Text(String),
    Blob(Vec<u8>),
}

#[derive(Debug)]
pub struct Row(pub(super) Vec<Value>);

impl Row {
    pub fn get<T: FromValue>(&self, column: usize) -> Result<T> {
        T::from_value(self.0.get(column).context("the row has no such column")?)
    }

    /// Reads a `TEXT` column that holds JSON.
    pub fn json<T: DeserializeOwned>(&self, column: usize) -> Result<T> {
        serde_json::from_str(&self.get::<String>(column)?).context("a stored row is damaged")
    }
}

pub trait FromValue: Sized {
    fn from_value(value: &Value) -> Result<Self>;
}

macro_rules! column {
    ($type:ty, $variant:ident, $store:expr, $load:expr) => {
        impl From<$type> for Value {
            fn from(value: $type) -> Self {
                Self::$variant($store(value))
            }
        }

        impl FromValue for $type {
            fn from_value(value: &Value) -> Result<Self> {
                match value {
                    Value::$variant(value) => Ok($load(value.to_owned())),
                    _ => bail!("a stored column is no {}", stringify!($type)),
                }
            }
        }
    };
}

column!(i64, Int, i64::from, i64::from);
column!(u32, Int, i64::from, |n| n as u32);
column!(u64, Int, |n| n as i64, |n| n as u64);
column!(bool, Int, i64::from, |n| n != 0);
column!(Timestamp, Int, Timestamp::millis, Timestamp::from_millis);
column!(String, Text, String::from, String::from);
column!(Vec<u8>, Blob, Vec::from, Vec::from);

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<&String> for Value {
    fn from(text: &String) -> Self {
        Self::Text(text.clone())
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl<T: FromValue> FromValue for Option<T> {
    fn from_value(value: &Value) -> Result<Self> {
        match value {
            Value::Null => Ok(None),
            value => T::from_value(value).map(Some),
        }
    }
}
