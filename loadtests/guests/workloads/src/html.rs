//! Renders a page of 200 products from JSON, with MiniJinja.

use minijinja::Environment;
use minijinja::value::Serde;
use serde_json::{Value, json};

use crate::{Result, Workload, noise, words};

pub const WORKLOAD: Workload = Workload { run, input, content_type: "text/html" };

const PAGE: &str = r#"<!doctype html>
<title>{{ shop|title }}</title>
<table>
{%- for product in products %}
<tr class="{{ loop.cycle('odd', 'even') }}">
  <td><a href="/products/{{ product.id }}">{{ product.name|title }}</a></td>
  <td>{{ product.about }}</td>
  <td>{{ product.tags|join(', ') }}</td>
  <td>{% if product.stock %}{{ product.price }} €{% else %}sold out{% endif %}</td>
</tr>
{%- endfor %}
</table>
"#;

fn run(input: &[u8]) -> Result<Vec<u8>> {
    let (data, mut templates) = (serde_json::from_slice::<Value>(input)?, Environment::new());
    // The name's ending turns escaping on.
    templates.add_template("page.html", PAGE)?;
    Ok(templates.get_template("page.html")?.render(Serde(&data))?.into())
}

fn input() -> Vec<u8> {
    let product = |id| {
        let tags = [words(id + 2000, 1), words(id + 3000, 1)];
        json!({"id": id, "name": words(id, 2), "about": words(id + 1000, 8), "tags": tags, "price": noise(id) % 500, "stock": id % 7})
    };
    json!({"shop": "the chandlery", "products": (0..200).map(product).collect::<Vec<_>>()})
        .to_string()
        .into()
}
