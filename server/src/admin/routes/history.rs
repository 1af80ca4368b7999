//! The audit log and the hourly usage, of one tenant or of all.

use axum::Json;
use serde::Deserialize;
use utoipa::IntoParams;

use super::State;
use crate::admin::access::{Overseer, Scope};
use crate::admin::page::{Page, Paging};
use crate::admin::query::Query;
use crate::admin::{Admin, Problem};
use crate::registry::{AuditEntry, Tenant, UsageRow};
use crate::time::{HOUR, Time};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Period {
    /// Only hours that begin at or after this date or time, in UTC.
    #[param(value_type = Option<String>, example = "2030-01-01")]
    from: Option<Time>,
    /// Only hours that begin before this one.
    #[param(value_type = Option<String>, example = "2030-02-01")]
    to: Option<Time>,
    /// The `next` of the page before.
    after: Option<String>,
    #[param(minimum = 1, maximum = 1000, default = 100)]
    limit: Option<usize>,
}

async fn audit(
    admin: &Admin,
    tenant: Option<&Tenant>,
    paging: Paging,
) -> Result<Json<Page<AuditEntry>>, Problem> {
    paging.page(admin.registry.audit(tenant, paging.number()?, paging.count()?).await?, |entry| {
        entry.id.to_string()
    })
}

async fn usage(
    admin: &Admin,
    tenant: Option<&Tenant>,
    period: Period,
) -> Result<Json<Page<UsageRow>>, Problem> {
    let Period { from, to, after, limit } = period;
    let (hours, paging) = (
        from.unwrap_or_default()..to.unwrap_or(Time::now().plus(HOUR)),
        Paging { after: None, limit },
    );
    paging.page(
        admin.registry.usage(tenant, hours, after.unwrap_or_default(), paging.count()?).await?,
        UsageRow::key,
    )
}

/// Lists every change, oldest first
#[utoipa::path(get, path = "/v1/audit", params(Paging), responses((status = 200, body = Page<AuditEntry>)))]
pub(super) async fn server_audit(
    admin: State,
    _: Overseer,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<AuditEntry>>, Problem> {
    audit(&admin, None, paging).await
}

/// Lists the changes to one tenant, oldest first
#[utoipa::path(get, path = "/v1/tenants/{tenant}/audit", params(Paging), responses((status = 200, body = Page<AuditEntry>)))]
pub(super) async fn tenant_audit(
    admin: State,
    scope: Scope,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<AuditEntry>>, Problem> {
    audit(&admin, Some(&scope.tenant), paging).await
}

/// Lists what each tenant used in each hour, deleted tenants included
#[utoipa::path(get, path = "/v1/usage", params(Period), responses((status = 200, body = Page<UsageRow>)))]
pub(super) async fn server_usage(
    admin: State,
    _: Overseer,
    Query(period): Query<Period>,
) -> Result<Json<Page<UsageRow>>, Problem> {
    usage(&admin, None, period).await
}

/// Lists what one tenant used in each hour
#[utoipa::path(get, path = "/v1/tenants/{tenant}/usage", params(Period), responses((status = 200, body = Page<UsageRow>)))]
pub(super) async fn tenant_usage(
    admin: State,
    scope: Scope,
    Query(period): Query<Period>,
) -> Result<Json<Page<UsageRow>>, Problem> {
    usage(&admin, Some(&scope.tenant), period).await
}
