//! What clients ask of the tenants' functions, and the right answer to each.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rand::RngExt;
use rand::rngs::StdRng;

use super::changes::{MAIN, SERVICES, STRICT};
use super::client::{Answer, Client};
use super::history::State;
use super::marker::Marker;
use super::tenant::Tenant;

/// `/tmp` must be empty at first. What is left in it is too large to be removed within a slice.
const FILES: &str =
    "list /tmp\nread /assets/marker\nwrite /tmp/a b\nread /tmp/a\nfill /tmp/c 1500000";
const OUT_OF_TIME: Right = Right::Error(&["cpu-limit", "wall-limit"]);

enum Right {
    Body(Vec<u8>),
    /// This text, with the tenant's marker for `{}`.
    Marked(&'static str),
    /// The variables of a version that takes traffic.
    Variables,
    /// One of these kinds.
    Error(&'static [&'static str]),
    Broken,
    /// None, since the client hangs up without sending this many bytes.
    Unheard(usize),
}

struct Visit {
    name: &'static str,
    function: &'static str,
    target: String,
    body: Vec<u8>,
    right: Right,
}

impl Visit {
    /// Each first checks its memory and plants its marker, whatever becomes of it.
    fn new(name: &'static str, target: impl Into<String>, right: Right) -> Self {
        let target = target.into();
        let target = format!("{target}{}marked=true", if target.contains('?') { '&' } else { '?' });
        Self { name, function: MAIN, target, body: Vec::new(), right }
    }

    fn to(self, function: &'static str) -> Self {
        Self { function, ..self }
    }

    fn with(self, body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), ..self }
    }

    fn choose(tenant: &Tenant, random: &mut StdRng) -> Self {
        let (text, size) =
            (|text: &str| Right::Body(text.into()), random.random_range(..60_000_usize));
        let (has_services, trap) = (tenant.services.is_some(), Right::Error(&["trap"]));
        match random.random_range(0..100) {
            0..10 => Self::new("compute", format!("/compute?rounds={size}"), text(&computed(size))),
            10..18 => {
                let body = random.random::<[u8; 23]>().repeat(size / 23);
                Self::new("echo", "/echo", Right::Body(body.clone())).with(body)
            }
            18..22 => {
                let body = (0..251).cycle().take(5 * size).collect();
                Self::new("stream", format!("/stream?bytes={}", 5 * size), Right::Body(body))
            }
            22..28 => {
                Self::new("files", "/fs", Right::Marked("ok\nok {}\nok\nok b\nok\n")).with(FILES)
            }
            28..34 => Self::new("sleep", format!("/sleep?ms={}", size % 30), text("slept\n")),
            34..38 => Self::new("log its marker", "/log-env?padding=0", text("logged\n")),
            38..40 => {
                Self::new("flood its log", "/flood-log?lines=400&width=200", text("flooded\n"))
            }
            40..44 => Self::new("trap", "/trap", trap),
            44..46 => Self::new("trap in its body", "/trap-after-chunk", Right::Broken),
            46 => Self::new("recurse", "/recurse?depth=1000000000", trap),
            47 => Self::new("loop", "/spin", OUT_OF_TIME).to(STRICT),
            48 => Self::new("loop on host calls", "/spin-in-host", OUT_OF_TIME).to(STRICT),
            49 => Self::new("oversleep", "/sleep?ms=100000", OUT_OF_TIME).to(STRICT),
            50 => Self::new("hoard memory", "/hoard-memory", Right::Error(&["memory-limit"])),
            51 if tenant.is_component => {
                Self::new("hoard handles", "/hoard-handles?count=5000", trap)
            }
            51 | 52 => {
                Self::new("hoard files", "/fs", text("ok 200\n")).with("hold /assets/marker 200")
            }
            53..55 => Self::new("hang up on a sleeper", "/sleep?ms=100000", Right::Unheard(0)),
            55 => Self::new("hang up on a loop", "/spin", Right::Unheard(0)),
            56 => Self::new("hang up on a stream", "/stream?bytes=2000000000", Right::Unheard(0)),
            57..59 => Self::new("hang up in an upload", "/echo", Right::Unheard(size + 1)),
            59..64 if has_services => {
                let right = Right::Marked("ok {}\nok\nok b\n");
                let target = "/draft2".into();
                Self { target, ..Self::new("use a store", "", right) }
                    .to(SERVICES)
                    .with("get marker\nset a b\nget a")
            }
            64..68 if has_services => Self {
                target: "/call/2".into(),
                ..Self::new("call a function", "", text("done\n"))
            }
            .to(SERVICES),
            _ => Self::new("read its version", "/env", Right::Variables),
        }
    }

    /// Says whether its function was there to answer. `states` are those that it may have met.
    fn judge(&self, answer: &Answer, states: &[State]) -> Result<bool> {
        let own = Vec::from_iter(states.iter().map(|state| state.marker));
        let foreign = Marker::foreign(&answer.body, &own);
        ensure!(foreign.is_none(), "it has seen another tenant's {foreign:?}");
        let (error, text) = (answer.error.as_deref(), String::from_utf8_lossy(&answer.body));
        let has_variables = |state: &State| {
            let has = |line: String| text.lines().any(|found| found == line);
            has(format!("MARKER={}", state.marker))
                && state.stamps.iter().any(|stamp| has(format!("STAMP={stamp}")))
        };
        let is_ok = answer.status == 200 && answer.is_whole;
        let is_right = match &self.right {
            Right::Body(body) => is_ok && answer.body == *body,
            Right::Marked(form) => {
                is_ok && own.iter().any(|own| text == form.replace("{}", &own.to_string()))
            }
            Right::Variables => is_ok && states.iter().any(has_variables),
            Right::Error(kinds) => error.is_some_and(|kind| kinds.contains(&kind)),
            // The trap may come before anything has been sent.
            Right::Broken => !answer.is_whole || error == Some("trap"),
            Right::Unheard(_) => true,
        };
        let is_missing = error == Some("no-route") && states.iter().any(|state| state.has_gaps)
            || self.function == SERVICES && states.iter().any(|state| state.is_ending);
        ensure!(is_right || is_missing, "the answer is wrong");
        Ok(is_right)
    }
}

/// As the probe's `/compute`.
fn computed(rounds: usize) -> String {
    let step = |state: u64, _| {
        let state = state ^ state << 13;
        let state = state ^ state >> 7;
        state ^ state << 17
    };
    format!("{}\n", (0..rounds).fold(1, step))
}

/// Makes one request, checks its answer, and names it.
pub fn visit(client: &Client, tenant: &Tenant, random: &mut StdRng) -> Result<&'static str> {
    let visit = Visit::choose(tenant, random);
    let target = format!("/{}/{}{}", tenant.name, visit.function, visit.target);
    if let Right::Unheard(length) = visit.right {
        let after = Duration::from_micros(random.random_range(0..20_000));
        return client.hang_up(&target, length, after).map(|()| visit.name);
    }
    let (answer, states) = tenant.history.during(|| client.send(&target, &visit.body));
    let answer = answer.with_context(|| format!("{target} got no answer"))?;
    let was_there = visit.judge(&answer, &states);
    let was_there =
        was_there.with_context(|| format!("{target} gave {answer}, amid {states:?}"))?;
    Ok(if was_there { visit.name } else { "meet a deletion" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_version_a_leak_a_cut_or_a_needless_404_is_a_failure() {
        let (marker, other) = (Marker::new(), Marker::new());
        let states = [State { marker, stamps: vec![2], has_gaps: false, is_ending: false }];
        let ok =
            |body: String| Answer { status: 200, error: None, body: body.into(), is_whole: true };
        let judge = |answer| Visit::new("", "/env", Right::Variables).judge(&answer, &states).ok();
        let right = format!("MARKER={marker}\nSTAMP=2\n");
        assert_eq!(judge(ok(right.clone())), Some(true));
        for wrong in [
            ok(right.replace("STAMP=2", "STAMP=1")),
            ok(format!("{right}{other}")),
            Answer { is_whole: false, ..ok(right.clone()) },
            Answer { status: 404, error: Some("no-route".into()), ..ok(String::new()) },
        ] {
            assert_eq!(judge(wrong), None);
        }
    }
}
