//! OTLP's `AnyValue`, and the attributes that hold one.

use std::borrow::Cow;

use serde::Serialize;

use super::wire::{Field, Malformed, Node, Result};

/// Protobuf's own readers stop at 100 messages, and each level of an object takes three.
const MAX_DEPTH: usize = 32;
const STRING: Field = (1, "stringValue");
const VALUES: Field = (1, "values");

/// The values of the `wanted` attributes in a message's list of them.
pub(crate) fn attributes<'a, const N: usize>(
    message: Node<'a>,
    list: Field,
    wanted: [&str; N],
) -> Result<[Option<Node<'a>>; N]> {
    let mut found = [None; N];
    message.each(&[list], |_, pair| {
        let (key, value) = key_and_value(pair)?;
        for (place, _) in found.iter_mut().zip(wanted).filter(|it| it.1 == key) {
            *place = value;
        }
        Ok(())
    })?;
    Ok(found)
}

fn key_and_value(pair: Node<'_>) -> Result<(Cow<'_, str>, Option<Node<'_>>)> {
    let [key, value] = pair.get([(1, "key"), (2, "value")])?;
    Ok((key.map(Node::text).transpose()?.unwrap_or_default(), value))
}

/// The value, if it is a string that is not empty.
pub(crate) fn string(value: Option<Node<'_>>) -> Option<Cow<'_, str>> {
    let [string] = value?.get([STRING]).ok()?;
    string?.text().ok().filter(|text| !text.is_empty())
}

/// A string as it is, since it mostly holds JSON, and any other value written as JSON.
pub(crate) fn content(value: Node<'_>) -> Result<Cow<'_, [u8]>> {
    if let [Some(string)] = value.get([STRING])? {
        return Ok(match string.text()? {
            Cow::Borrowed(text) => text.as_bytes().into(),
            Cow::Owned(text) => text.into_bytes().into(),
        });
    }
    let mut json = Vec::new();
    write(Some(value), MAX_DEPTH, &mut json)?;
    Ok(json.into())
}

fn write(value: Option<Node>, depth_left: usize, json: &mut Vec<u8>) -> Result<()> {
    let kinds = [
        STRING,
        (2, "boolValue"),
        (3, "intValue"),
        (4, "doubleValue"),
        (5, "arrayValue"),
        (6, "kvlistValue"),
        (7, "bytesValue"),
    ];
    let deeper = || {
        depth_left
            .checked_sub(1)
            .ok_or(Malformed::TooDeep(MAX_DEPTH))
    };
    match value
        .map(|value| value.get(kinds))
        .transpose()?
        .unwrap_or_default()
    {
        [Some(string), ..] => scalar(string.text()?, json),
        [_, Some(boolean), ..] => scalar(boolean.boolean()?, json),
        [_, _, Some(integer), ..] => scalar(integer.integer()?, json),
        [_, _, _, Some(float), ..] => scalar(float.float()?, json),
        [.., Some(array), _, _] => enclose(*b"[]", array, json, |item, json| {
            write(Some(item), deeper()?, json)
        })?,
        [.., Some(object), _] => enclose(*b"{}", object, json, |pair, json| {
            let (key, value) = key_and_value(pair)?;
            scalar(key, json);
            json.push(b':');
            write(value, deeper()?, json)
        })?,
        [.., Some(_bytes)] => scalar("binary", json),
        _ => scalar((), json),
    }
    Ok(())
}

fn enclose(
    [open, close]: [u8; 2],
    list: Node,
    json: &mut Vec<u8>,
    mut write_item: impl FnMut(Node, &mut Vec<u8>) -> Result<()>,
) -> Result<()> {
    json.push(open);
    list.each(&[VALUES], |_, item| {
        write_item(item, json)?;
        json.push(b',');
        Ok(())
    })?;
    json.pop_if(|last| *last == b',');
    json.push(close);
    Ok(())
}

fn scalar(value: impl Serialize, json: &mut Vec<u8>) {
    serde_json::to_writer(json, &value).expect("a scalar can be written to memory");
}
