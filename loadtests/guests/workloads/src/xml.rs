//! Turns a catalogue of 500 books from XML into JSON, with quick-xml and serde_json.

use quick_xml::escape::{escape, resolve_predefined_entity};
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};
use serde_json::{Map, Value};

use crate::{Result, Workload, noise, words};

pub const WORKLOAD: Workload = Workload { run, input, content_type: "application/json" };

/// An open element. Attributes become `@name`, and children a list under their name.
#[derive(Default)]
struct Element {
    name: String,
    keys: Map<String, Value>,
    text: String,
}

impl Element {
    fn open(tag: &BytesStart<'_>) -> Result<Self> {
        let mut element = Self { name: tag.name().0.into(), ..Self::default() };
        for attribute in tag.attributes() {
            let attribute = attribute?;
            let value = attribute.normalized_value(XmlVersion::Explicit1_0)?;
            element.keys.insert(format!("@{}", attribute.key.0), value.into());
        }
        Ok(element)
    }

    fn adopt(&mut self, Self { name, mut keys, text }: Self) {
        let text = text.trim();
        if !text.is_empty() && !keys.is_empty() {
            keys.insert("#text".into(), text.into());
        }
        if let Value::Array(siblings) = self.keys.entry(name).or_insert(Value::Array(Vec::new())) {
            siblings.push(if keys.is_empty() { text.into() } else { keys.into() });
        }
    }
}

fn run(input: &[u8]) -> Result<Vec<u8>> {
    let mut reader = Reader::from_str(str::from_utf8(input)?);
    let (mut current, mut outer) = (Element::default(), Vec::new());
    loop {
        match reader.read_event()? {
            Event::Start(tag) => outer.push(std::mem::replace(&mut current, Element::open(&tag)?)),
            Event::Empty(tag) => current.adopt(Element::open(&tag)?),
            Event::End(_) => {
                let child =
                    std::mem::replace(&mut current, outer.pop().ok_or("an end tag has no start")?);
                current.adopt(child);
            }
            Event::Text(text) => current.text += &text,
            Event::CData(text) => current.text += &text,
            Event::GeneralRef(name) => match name.resolve_char_ref()? {
                Some(letter) => current.text.push(letter),
                None => {
                    current.text += resolve_predefined_entity(&name).ok_or("an unknown entity")?
                }
            },
            Event::Eof => return Ok(serde_json::to_vec(&current.keys)?),
            _ => {}
        }
    }
}

fn input() -> Vec<u8> {
    let book = |id| {
        let [title, author, about] = [(0, 3), (1000, 2), (2000, 14)]
            .map(|(seed, count)| escape(words(id + seed, count)).into_owned());
        let price = noise(id) % 90;
        format!(
            "  <book id=\"{id}\">\n    <title>{title}</title>\n    <author>{author}</author>\n    \
             <price currency=\"EUR\">{price}</price>\n    <about>{about}</about>\n    <available/>\n  </book>\n"
        )
    };
    format!(
        "<?xml version=\"1.0\"?>\n<catalogue>\n{}</catalogue>\n",
        (0..500).map(book).collect::<String>()
    )
    .into()
}
