//! Whether time and memory grow faster than an input does.

use std::fs;
use std::sync::LazyLock;
use std::time::Instant;

use anyhow::{Result, ensure};
use http::Method;
use serde_json::{Value, json};

use crate::bench::Bench;
use crate::guests::{archive, novel};
use crate::results::{Row, Samples, Table};
use crate::servers::{Berth, BerthOptions, function_path};

const TENANT: &str = "/v1/tenants/default";
const USUAL_BODY_BYTES: usize = 5 << 20;

/// Made once, since a new one of the larger size costs this client more than sending it does.
static BODY: LazyLock<Vec<u8>> = LazyLock::new(|| vec![1; 10 * USUAL_BODY_BYTES]);

/// Sends an input of this size. It is told the round, so that no change repeats the last.
type Send = fn(&Berth, usize, u32) -> Result<()>;

/// Each input, a usual size for it, and how to send it. Ten times that is within the limits.
const INPUTS: [(&str, usize, Send); 13] = [
    ("request body, bytes", USUAL_BODY_BYTES, |berth, size, _| {
        ask(berth, "/drain", "", &BODY[..size])
    }),
    ("response body, bytes", USUAL_BODY_BYTES, |berth, size, _| {
        ask(berth, &format!("/stream?bytes={size}"), "", &[])
    }),
    ("path, bytes", 1500, |berth, size, _| ask(berth, &"/a".repeat(size / 2), "", &[])),
    ("header, bytes", 5000, |berth, size, _| ask(berth, "/", &"h".repeat(size), &[])),
    // This client reads up to 128 headers.
    ("CGI head, lines", 12, |berth, size, _| {
        ask(berth, "/raw", "", format!("Status: 200\n{}\n", "a: b\n".repeat(size)).as_bytes())
    }),
    ("variables", 25, |berth, size, round| {
        let all = (0..size).map(|n| (format!("V{n}"), format!("{round:200}")));
        configure(berth, &json!({"env": Value::from_iter(all)}))
    }),
    ("outbound rules", 10, |berth, size, round| {
        let all = (0..size).map(|n| format!("https://h{n}.r{round}.example"));
        configure(berth, &json!({"allow_outbound": Value::from_iter(all)}))
    }),
    ("domains", 100, |berth, size, round| set_domains(berth, size, round)),
    ("routes, each in a domain", 10, |berth, size, round| {
        set_domains(berth, size, 0)?;
        let all = (0..size).map(|n| format!("d{n}.r0.example/{round}"));
        configure(berth, &json!({"routes": Value::from_iter(all)}))
    }),
    ("stored value, bytes", 100_000, |berth, size, round| {
        berth
            .admin
            .call(Method::PUT, &format!("{TENANT}/kv/default/{round}"), vec![1; size])
            .map(drop)
    }),
    ("assets, files", 1000, |berth, size, round| {
        let assets =
            archive((0..size).map(|n| (format!("{round}/{}/{n}", n / 100), &[1; 100][..])))?;
        deploy(berth, "(func)", &assets)
    }),
    ("artifact, functions", 500, |berth, size, _| {
        let function = "(func (export \"N\") (param i32) (i32.store (local.get 0) (i32.const N)))";
        let all: String = (0..size).map(|n| function.replace('N', &n.to_string())).collect();
        deploy(berth, &all, &[])
    }),
    ("artifact, bytes of data", 1 << 20, |berth, size, _| {
        deploy(berth, &format!("(data (i32.const 0) \"{}\")", "d".repeat(size)), &[])
    }),
];

pub fn measure(bench: &Bench) -> Result<Vec<Table>> {
    let probe = fs::read(bench.guests.probe("probe-cgi")?)?;
    let mut table = Table::new("An input of the usual size, and of ten times that");
    for (name, usual, send) in INPUTS {
        bench.progress(format_args!("scaling: {name}"));
        let run = |size| -> Result<(f64, f64)> {
            let options = BerthOptions { cores: bench.cores.all(), backend: None, settings: &[] };
            let berth = Berth::start(bench, options)?;
            berth.admin.deploy("default", "probe", &probe)?;
            configure(&berth, &json!({"limits": {"cpu_ms": 60_000}}))?;
            ask(&berth, "/", "", &[])?;
            let timed = |round| {
                let began = Instant::now();
                send(&berth, size, round).map(|()| began.elapsed().as_secs_f64() * 1000.0)
            };
            let times = (1..=bench.rounds_or(5)).map(timed).collect::<Result<Vec<_>>>()?;
            Ok((Samples::of(&times, |ms| *ms).median(), berth.server.holdings()?.peak_mib))
        };
        let ((ms, mib), (larger_ms, larger_mib)) = (run(usual)?, run(10 * usual)?);
        let row = Row::default().text("input", name).count("usual", usual).number("ms", ms);
        let row = row.number("tenfold_ms", larger_ms).number("time_ratio", larger_ms / ms);
        table.push(row.number("peak_mib", mib).number("tenfold_peak_mib", larger_mib));
    }
    table.note("A time is the client's, with making any input but a body. A peak is the server's, without its compiler's, and each size has a new server.");
    Ok(vec![table])
}

fn ask(berth: &Berth, path: &str, header: &str, body: &[u8]) -> Result<()> {
    let agent = ureq::Agent::from(ureq::Agent::config_builder().proxy(None).build());
    let url = format!("http://{}/default/probe{path}", berth.server.root.address());
    let response = agent.post(url).header("padding", header).send(body)?;
    ensure!(response.status() == 200, "{path:.50} gave {}", response.status());
    Ok(std::io::copy(&mut response.into_body().into_reader(), &mut std::io::sink()).map(drop)?)
}

fn configure(berth: &Berth, settings: &Value) -> Result<()> {
    berth
        .admin
        .call(Method::PATCH, &function_path("default", "probe"), settings.to_string())
        .map(drop)
}

fn set_domains(berth: &Berth, count: usize, round: u32) -> Result<()> {
    let all = Value::from_iter((0..count).map(|n| format!("d{n}.r{round}.example")));
    berth.admin.call(Method::PATCH, TENANT, json!({"domains": all}).to_string()).map(drop)
}

fn deploy(berth: &Berth, fields: &str, assets: &[u8]) -> Result<()> {
    let text =
        format!(r#"(module (memory (export "memory") 200) (func (export "_start")) {fields})"#);
    let (artifact, path) = (novel(&wat::parse_str(text)?), function_path("default", "other"));
    berth.admin.deploy_form(&path, &[("artifact", &artifact), ("assets", assets)]).map(drop)
}
