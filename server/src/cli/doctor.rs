//! `berth doctor`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::json;

use super::output::Format;
use crate::config::Config;
use crate::doctor::{self, Finding, Status};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The TOML file of settings that the server will have
    #[arg(long, env = "BERTH_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    format: Format,
}

pub(super) fn run(args: &Args) -> Result<()> {
    let findings = doctor::examine(Config::load(args.config.as_deref(), |_| {})?)?;
    let errors = findings.iter().filter(|finding| finding.status == Status::Error);
    let errors: Vec<_> = errors.map(|finding| finding.name.as_str()).collect();
    let report = json!({"ok": errors.is_empty(), "checks": findings});
    let printed = args.format.report(&report, &text(&findings));
    // The verdict holds even if nobody reads the report.
    ensure!(errors.is_empty(), "Berth cannot serve here; see {}", errors.join(", "));
    printed
}

fn text(findings: &[Finding]) -> String {
    let width = findings.iter().map(|finding| finding.name.len()).max().unwrap_or(0);
    let mut lines = Vec::new();
    for Finding { name, status, detail, cost, fix } in findings {
        let status = match status {
            Status::Ok => "ok",
            Status::Warning => "warning",
            Status::Error => "error",
        };
        lines.push(format!("{status:7}  {name:width$}  {detail}"));
        lines.extend(cost.iter().map(|cost| format!("{:11}Cost: {cost}", "")));
        lines.extend(fix.iter().map(|fix| format!("{:11}Fix:  {fix}", "")));
    }
    lines.join("\n")
}
