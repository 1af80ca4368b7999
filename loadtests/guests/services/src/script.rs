//! Runs key-value operations, one to a line, and answers each with `ok`, `ok VALUE` or `error WHY`.

use std::time::Duration;

use crate::wasi::keyvalue0_2_0_draft2::atomics::{Cas, CasError, swap};
use crate::wasi::keyvalue0_2_0_draft2::store::{Bucket, Error};

/// A value is text, or `#N` for N bytes.
fn bytes(word: &str) -> Vec<u8> {
    word.strip_prefix('#').map_or(word.into(), |len| vec![b'x'; len.parse().expect("a length")])
}

fn show(value: Option<Vec<u8>>) -> String {
    match value {
        None => "none".into(),
        Some(long) if long.len() > 50 => format!("#{}", long.len()),
        Some(short) => String::from_utf8_lossy(&short).into(),
    }
}

/// `$value` takes the value out of one item of `get-many`, and `$other` runs what only this draft has.
macro_rules! script {
    ($name:ident, $draft:ident, $value:expr, $other:expr) => {
        pub fn $name(script: &str) -> String {
            use crate::wasi::$draft::{atomics, batch, store};
            let mut bucket = store::open("").expect("the default store");
            let mut run = |words: &[&str]| -> Result<String, store::Error> {
                let (done, owned) = (
                    |()| String::new(),
                    |keys: &[&str]| keys.iter().map(|key| (*key).into()).collect::<Vec<_>>(),
                );
                match *words {
                    ["open", name] => store::open(name).map(|opened| bucket = opened).map(done),
                    ["get", key] => bucket.get(key).map(show),
                    ["exists", key] => bucket.exists(key).map(|exists| exists.to_string()),
                    ["set", key, value] => bucket.set(key, &bytes(value)).map(done),
                    ["delete", key] => bucket.delete(key).map(done),
                    ["add", key, by] => {
                        atomics::increment(&bucket, key, by.parse().expect("a number"))
                            .map(|sum| sum.to_string())
                    }
                    ["get-many", ref keys @ ..] => {
                        let values = batch::get_many(&bucket, &owned(keys))?
                            .into_iter()
                            .map($value)
                            .map(show);
                        Ok(values.collect::<Vec<_>>().join(","))
                    }
                    ["set-many", ref rest @ ..] => {
                        let pairs: Vec<_> =
                            rest.chunks(2).map(|pair| (pair[0].into(), bytes(pair[1]))).collect();
                        batch::set_many(&bucket, &pairs).map(done)
                    }
                    ["delete-many", ref keys @ ..] => {
                        batch::delete_many(&bucket, &owned(keys)).map(done)
                    }
                    ["list"] => {
                        let store::KeyResponse { mut keys, mut cursor } = bucket.list_keys(None)?;
                        while cursor.is_some() {
                            let page = bucket.list_keys($draft!(cursor))?;
                            keys.extend(page.keys);
                            cursor = page.cursor;
                        }
                        Ok(keys.join(","))
                    }
                    ["sleep", ms] => Ok(done(std::thread::sleep(Duration::from_millis(
                        ms.parse().expect("a time"),
                    )))),
                    _ => $other(&bucket, words),
                }
            };
            let answer = |line: &str| match run(&line.split(' ').collect::<Vec<_>>()) {
                Ok(value) => format!("{}\n", format!("ok {value}").trim_end()),
                Err(store::Error::Other(why)) => format!("error {why}\n"),
                Err(error) => format!("error {error:?}\n"),
            };
            script.lines().map(answer).collect()
        }
    };
}

macro_rules! keyvalue0_2_0_draft {
    ($cursor:ident) => {
        $cursor
    };
}

macro_rules! keyvalue0_2_0_draft2 {
    ($cursor:ident) => {
        $cursor.as_deref()
    };
}

script!(draft, keyvalue0_2_0_draft, |item| item.map(|(_, value)| value), |_, _| panic!(
    "no such operation"
));
script!(draft2, keyvalue0_2_0_draft2, |(_, value)| value, swapping);

/// `append KEY TEXT` adds to a value by compare-and-swap, however often that takes. `race KEY` has
/// another write come between the two, and tells what the failed swap found.
fn swapping(bucket: &Bucket, words: &[&str]) -> Result<String, Error> {
    let mut comparison = Cas::new(bucket, words[1])?;
    if words[0] == "race" {
        bucket.set(words[1], b"winner")?;
    }
    loop {
        let mut value = comparison.current()?.unwrap_or_default();
        value.extend(words.get(2).unwrap_or(&"loser").bytes());
        comparison = match swap(comparison, &value) {
            Ok(()) => return Ok(String::new()),
            Err(CasError::StoreError(error)) => return Err(error),
            Err(CasError::CasFailed(next)) if words[0] == "race" => {
                return next.current().map(show);
            }
            Err(CasError::CasFailed(next)) => next,
        };
    }
}
