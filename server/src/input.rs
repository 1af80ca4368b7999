//! Reads JSON and TOML as people save them, and says what is wrong in their own terms.

use std::fmt::Display;
use std::ops::RangeInclusive;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// Lets serde store a type as the text of its `Display`, and check that text with its `FromStr`.
macro_rules! as_text {
    ($type:ty) => {
        impl From<$type> for String {
            fn from(value: $type) -> Self {
                value.to_string()
            }
        }

        impl TryFrom<String> for $type {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                text.parse()
            }
        }
    };
}
pub(crate) use as_text;

/// Decodes UTF-8, or the UTF-16 that Windows tools write, without any byte-order mark.
pub fn text(bytes: &[u8]) -> Result<String, String> {
    let wide = |units: &[u8], unit: fn([u8; 2]) -> u16| {
        let (pairs, odd) = units.as_chunks();
        char::decode_utf16(pairs.iter().copied().map(unit))
            .collect::<Result<String, _>>()
            .ok()
            .filter(|_| odd.is_empty())
    };
    let text = match bytes {
        [0xff, 0xfe, units @ ..] => wide(units, u16::from_le_bytes),
        [0xfe, 0xff, units @ ..] => wide(units, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, bytes @ ..] | bytes => String::from_utf8(bytes.to_vec()).ok(),
    };
    text.ok_or_else(|| "the text is not UTF-8; save it as UTF-8".to_owned())
}

/// Parses a JSON object.
pub fn json(bytes: &[u8]) -> Result<Value, String> {
    match serde_json::from_str(&text(bytes)?) {
        Ok(object @ Value::Object(_)) => Ok(whole_numbers(object)),
        Ok(_) => Err("the JSON must be an object, such as {}".to_owned()),
        Err(error) => Err(format!("the JSON is not valid: {error}")),
    }
}

/// Languages that have only floats, or that divide with them, write 5000 as `5000.0`.
fn whole_numbers(value: Value) -> Value {
    match value {
        Value::Object(keys) => {
            keys.into_iter().map(|(key, value)| (key, whole_numbers(value))).collect()
        }
        Value::Number(number) if number.is_f64() => {
            let whole = number.as_f64().and_then(|float| float.to_string().parse::<i64>().ok());
            whole.map_or(number.into(), Value::from)
        }
        other => other,
    }
}

/// Gives `value` its type. An error names the key.
pub fn typed<T: DeserializeOwned + Serialize>(value: Value) -> Result<T, String> {
    let typed: T = serde_path_to_error::deserialize(&value)
        .map_err(|error| format!("{}: {}", error.path(), advise(&error.inner().to_string())))?;
    same_shape(&value, &json!(typed), "").map(|()| typed)
}

/// Serde also takes a list for a structure, by position, and an object for a name. Nobody means that.
fn same_shape(given: &Value, understood: &Value, path: &str) -> Result<(), String> {
    match (given, understood) {
        (Value::Object(keys), Value::Object(_)) => keys.iter().try_for_each(|(key, value)| {
            same_shape(value, &understood[key], format!("{path}.{key}").trim_start_matches('.'))
        }),
        (Value::Array(_), Value::Object(_)) => {
            Err(format!("{path}: expected an object, not a list"))
        }
        (Value::Object(_), Value::String(_)) => {
            Err(format!("{path}: expected a string, not an object"))
        }
        _ => Ok(()),
    }
}

/// Parses TOML. An error names the line.
pub fn toml<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    let text = text(bytes)?;
    toml::from_str(&text).map_err(|error| {
        let before = text.get(..error.span().map_or(0, |span| span.start)).unwrap_or_default();
        let number = before.matches('\n').count();
        let line = text.lines().nth(number).unwrap_or_default().trim();
        format!("line {}, {line:?}: {}", number + 1, advise(error.message()))
    })
}

/// Turns serde's list of the expected names into the one that was probably meant.
pub fn advise(message: &str) -> String {
    let unknown = message
        .split_once("unknown field `")
        .and_then(|(_, rest)| rest.rsplit_once("`, expected "));
    let Some((unknown, expected)) = unknown else { return message.to_owned() };
    // Comparing is quadratic, and the caller chose this text.
    let unknown = &unknown[..unknown.floor_char_boundary(64)];
    let likeness = |name: &str| strsim::jaro_winkler(&unknown.to_lowercase(), name);
    let names = expected.split('`').skip(1).step_by(2).take(64);
    match names.max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        Some(nearest) => format!(
            "unknown key `{}`; the nearest valid key is `{nearest}`",
            unknown.escape_debug()
        ),
        None => message.to_owned(),
    }
}

/// Checks that the setting `key` is within `range`.
pub fn within<T: PartialOrd + Display>(
    key: &str,
    value: T,
    range: RangeInclusive<T>,
) -> Result<(), String> {
    if range.contains(&value) {
        return Ok(());
    }
    Err(format!("{key} is {value}, but must be from {} to {}", range.start(), range.end()))
}
