//! One view of an OTLP message, in protobuf or in JSON, that copies nothing.
//!
//! Generated types would not do: two bytes of input can decode to hundreds in memory, and their
//! JSON reader refuses documents that OTLP allows.

use std::borrow::Cow;
use std::fmt::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiter::{Jiter, JiterError, Peek};
use prost::encoding::{WireType, decode_key, decode_varint};

/// What is wrong with a message, in words that quote none of it.
#[derive(Debug, thiserror::Error)]
pub enum Malformed {
    #[error("invalid protobuf: {0}")]
    Protobuf(#[from] prost::DecodeError),
    #[error("invalid protobuf: a field is cut short")]
    CutShort,
    #[error("invalid JSON: {}", .0.error_type)]
    Json(#[from] JiterError),
    #[error("a field that should be {0} is not")]
    Mistyped(&'static str),
    #[error("a value is nested deeper than the limit of {0} levels")]
    TooDeep(usize),
}

pub(crate) type Result<T> = std::result::Result<T, Malformed>;

/// A field's number in protobuf, and its name in JSON.
pub(crate) type Field = (u32, &'static str);

#[derive(Clone, Copy, Debug)]
pub(crate) enum Node<'a> {
    /// A protobuf message, string or byte string.
    Delimited(&'a [u8]),
    /// The bits of a protobuf number.
    Bits(u64),
    Json(&'a [u8]),
}

impl<'a> Node<'a> {
    /// Visits each value of the `wanted` fields, with the field's place in `wanted`.
    pub(crate) fn each(
        self,
        wanted: &[Field],
        visit: impl FnMut(usize, Self) -> Result<()>,
    ) -> Result<()> {
        match self {
            Self::Delimited(message) => each_in_protobuf(message, wanted, visit),
            Self::Json(message) => each_in_json(message, wanted, visit),
            Self::Bits(_) => Err(Malformed::Mistyped("a message")),
        }
    }

    /// The values of fields that are not repeated.
    pub(crate) fn get<const N: usize>(self, wanted: [Field; N]) -> Result<[Option<Self>; N]> {
        let mut found = [None; N];
        self.each(&wanted, |place, value| {
            found[place] = Some(value);
            Ok(())
        })?;
        Ok(found)
    }

    pub(crate) fn text(self) -> Result<Cow<'a, str>> {
        #[derive(serde::Deserialize)]
        struct Text<'a>(#[serde(borrow)] Cow<'a, str>);
        match self {
            Self::Delimited(bytes) => Some(String::from_utf8_lossy(bytes)),
            Self::Json(json) => serde_json::from_slice(json).ok().map(|Text(text)| text),
            Self::Bits(_) => None,
        }
        .ok_or(Malformed::Mistyped("a string"))
    }

    /// JSON may quote a 64-bit number.
    fn parse<T: std::str::FromStr>(self, from_bits: fn(u64) -> T) -> Result<T> {
        match self {
            Self::Bits(bits) => Some(from_bits(bits)),
            Self::Json(json) => String::from_utf8_lossy(json).trim_matches('"').parse().ok(),
            Self::Delimited(_) => None,
        }
        .ok_or(Malformed::Mistyped("a number or a boolean"))
    }

    pub(crate) fn integer(self) -> Result<i64> {
        // JavaScript writes a time in nanoseconds as a float.
        (self.parse(u64::cast_signed)).or_else(|_| self.float().map(|float| float as i64))
    }

    pub(crate) fn float(self) -> Result<f64> {
        self.parse(f64::from_bits)
    }

    pub(crate) fn boolean(self) -> Result<bool> {
        self.parse(|bits| bits != 0)
    }

    /// A trace id in hexadecimal, if it is one.
    pub(crate) fn trace_id(self) -> Option<String> {
        let id = match self {
            Self::Delimited(bytes) if bytes.len() == 16 => {
                bytes.iter().fold(String::new(), |mut hex, byte| {
                    let _ = write!(hex, "{byte:02x}");
                    hex
                })
            }
            Self::Json(_) => {
                let text = self.text().ok()?;
                // OTLP asks for hexadecimal, but Tempo writes base64.
                match BASE64_STANDARD.decode(&*text) {
                    Ok(bytes) if bytes.len() == 16 => Node::Delimited(&bytes).trace_id()?,
                    _ => text.to_ascii_lowercase(),
                }
            }
            _ => return None,
        };
        let is_id = id.len() == 32 && id.bytes().all(|digit| digit.is_ascii_hexdigit());
        (is_id && id.bytes().any(|digit| digit != b'0')).then_some(id)
    }
}

fn each_in_protobuf<'a>(
    mut rest: &'a [u8],
    wanted: &[Field],
    mut visit: impl FnMut(usize, Node<'a>) -> Result<()>,
) -> Result<()> {
    while !rest.is_empty() {
        let (number, wire_type) = decode_key(&mut rest)?;
        let value = match wire_type {
            WireType::Varint => Some(Node::Bits(decode_varint(&mut rest)?)),
            WireType::SixtyFourBit => (rest.split_off(..8))
                .and_then(|bits| Some(Node::Bits(u64::from_le_bytes(bits.try_into().ok()?)))),
            // No field of this width is read.
            WireType::ThirtyTwoBit => rest.split_off(..4).map(Node::Delimited),
            WireType::LengthDelimited => {
                let length = usize::try_from(decode_varint(&mut rest)?).unwrap_or(usize::MAX);
                rest.split_off(..length).map(Node::Delimited)
            }
            WireType::StartGroup | WireType::EndGroup => return Err(Malformed::Mistyped("proto3")),
        };
        let value = value.ok_or(Malformed::CutShort)?;
        if let Some(place) = wanted.iter().position(|field| field.0 == number) {
            visit(place, value)?;
        }
    }
    Ok(())
}

fn each_in_json<'a>(
    message: &'a [u8],
    wanted: &[Field],
    mut visit: impl FnMut(usize, Node<'a>) -> Result<()>,
) -> Result<()> {
    // Python's writer spells NaN without quotes.
    let mut json = Jiter::new(message).with_allow_inf_nan();
    let mut key = json.next_object_bytes()?;
    while let Some(name) = key {
        let place = wanted.iter().position(|field| is_named(field.1, name));
        let first = json.peek()?;
        let is_list = first == Peek::Array;
        let mut next = if is_list {
            json.known_array()?
        } else {
            Some(first)
        };
        while let Some(first) = next {
            let start = json.current_index();
            json.known_skip(first)?;
            if let Some(place) = place.filter(|_| first != Peek::Null) {
                visit(place, Node::Json(&message[start..json.current_index()]))?;
            }
            next = if is_list { json.array_step()? } else { None };
        }
        key = json.next_key_bytes()?;
    }
    Ok(json.finish()?)
}

/// Protobuf's own JSON writers may keep a field's name in snake case.
fn is_named(camel_case: &str, key: &[u8]) -> bool {
    let letters = key.iter().filter(|&&byte| byte != b'_');
    let letters = letters.map(u8::to_ascii_lowercase);
    letters.eq(camel_case.bytes().map(|byte| byte.to_ascii_lowercase()))
}
