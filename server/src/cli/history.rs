//! `berth usage` and `berth audit`. With an operator's token and no `--tenant`, both cover everyone.

use anyhow::Result;
use serde_json::Value;

use super::output::{print, size, text, time};
use super::remote::OfTenant;
use crate::time::Time;

#[derive(clap::Args)]
pub(super) struct Usage {
    /// Only hours that begin at or after this date or time, in UTC
    #[arg(long, value_name = "TIME")]
    from: Option<Time>,
    /// Only hours that begin before this one
    #[arg(long, value_name = "TIME")]
    to: Option<Time>,
    /// Print exact figures as CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    #[command(flatten)]
    of: OfTenant,
}

fn list(of: &OfTenant, what: &str, query: &str) -> Result<Vec<Value>> {
    let client = of.server.client()?;
    let under = of.chosen(&client, None)?.map(|tenant| format!("/tenants/{tenant}"));
    client.list(&format!("/v1{}/{what}", under.unwrap_or_default()), query)
}

pub(super) fn usage(args: &Usage) -> Result<()> {
    let bounds = [("from", args.from), ("to", args.to)].into_iter();
    let query: String =
        bounds.filter_map(|(key, time)| Some(format!("&{key}={}", time?))).collect();
    let rows = list(&args.of, "usage", &query)?;
    if args.csv {
        // Times, names and numbers, none of which needs quoting.
        let keys = ["hour", "tenant", "tenant_id", "requests", "cpu_us", "bytes_in", "bytes_out"];
        print(&keys.join(","))?;
        return rows.iter().try_for_each(|row| print(&keys.map(|key| text(&row[key])).join(",")));
    }
    args.of.server.format.table(rows, ["HOUR", "TENANT", "REQUESTS", "CPU", "IN", "OUT"], |row| {
        let cpu = format!("{:.3} s", row["cpu_us"].as_f64().unwrap_or(0.0) / 1e6);
        [
            time(&row["hour"]),
            text(&row["tenant"]),
            text(&row["requests"]),
            cpu,
            size(&row["bytes_in"]),
            size(&row["bytes_out"]),
        ]
    })
}

pub(super) fn audit(args: &OfTenant) -> Result<()> {
    let head = ["TIME", "ACTOR", "ACTION", "TENANT", "FUNCTION", "DETAIL"];
    args.server.format.table(list(args, "audit", "")?, head, |entry| {
        let [actor, action, tenant, function, detail] =
            ["actor", "action", "tenant", "function", "detail"].map(|key| text(&entry[key]));
        let detail = if detail.chars().count() > 60 { format!("{detail:.59}…") } else { detail };
        [time(&entry["time"]), actor, action, tenant, function, detail]
    })
}
