//! The OpenAPI document: what the routes say of themselves, and what is true of them all.

use serde_json::{Value, json};
use utoipa::openapi::OpenApi;
use utoipa::{PartialSchema, ToSchema};

use super::problem::{MEDIA_TYPE, Problem};
use crate::name::Name;
use crate::registry::records::{Role, Settings, TenantSettings};
use crate::telemetry::timeline;

/// Stand-ins for the schemas that [`document`] derives from others.
#[derive(ToSchema)]
pub(super) struct SettingsPatch;

#[derive(ToSchema)]
pub(super) struct TenantPatch;

pub(super) fn document(open: OpenApi, guarded: OpenApi) -> Value {
    let open_paths: Vec<_> = open.paths.paths.keys().cloned().collect();
    let mut document = json!(guarded.merge_from(open));
    document["info"] = json!({"title": "Berth admin API", "version": env!("CARGO_PKG_VERSION")});
    document["security"] = json!([{"token": []}]);
    document["components"]["securitySchemes"] =
        json!({"token": {"type": "http", "scheme": "bearer"}});

    let schemas = &mut document["components"]["schemas"];
    schemas["Problem"] = json!(Problem::schema());
    schemas["SettingsPatch"] = patch_of(&json!(Settings::schema()), schemas);
    schemas["TenantPatch"] = patch_of(&json!(TenantSettings::schema()), schemas);

    for (path, item) in document["paths"].as_object_mut().into_iter().flatten() {
        for (method, operation) in item.as_object_mut().into_iter().flatten() {
            complete(path, method, operation);
            if open_paths.contains(path) {
                operation["security"] = json!([]);
            }
        }
    }
    document
}

fn complete(path: &str, method: &str, operation: &mut Value) {
    let problem = json!({MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}});
    operation["responses"]["4XX"] =
        json!({"description": "Refused, and nothing has changed", "content": problem});
    operation["responses"]["5XX"] =
        json!({"description": "The server failed, or is not ready", "content": problem});

    let named = |example: &str| {
        let mut schema = json!(Name::schema());
        schema["examples"] = json!([example]);
        schema
    };
    let in_path = |name: &str| {
        let schema = match name {
            "tenant" => named(Name::DEFAULT_TENANT),
            "function" => named("hello"),
            "version" => json!({"type": "integer", "minimum": 1, "examples": [1]}),
            "name" => json!({"type": "string", "pattern": "^[A-Za-z_][A-Za-z0-9_.-]{0,127}$"}),
            "store" => {
                json!({"type": "string", "pattern": "^[A-Za-z0-9._-]{1,64}$", "examples": ["default"]})
            }
            "key" => {
                json!({"type": "string", "minLength": 1, "maxLength": 512, "examples": ["greeting"]})
            }
            _ => json!({"type": "string", "pattern": "^[0-9a-f]{16}$"}),
        };
        json!({"name": name, "in": "path", "required": true, "schema": schema})
    };
    let mut parameters: Vec<_> = path.split(['{', '}']).skip(1).step_by(2).map(in_path).collect();
    parameters.extend(operation["parameters"].as_array().into_iter().flatten().cloned());
    if path.contains("{function}") && method != "get" {
        parameters.extend(["If-Match", "If-None-Match"].map(|name| {
            let description = "The function's ETag, the number of its latest version, or *";
            json!({"name": name, "in": "header", "description": description, "schema": {"type": "string"}})
        }));
    }
    if ["/audit", "/versions", "/logs"].iter().any(|list| path.ends_with(list)) {
        let cursors = parameters.iter_mut().filter(|parameter| parameter["name"] == "after");
        cursors.for_each(|cursor| cursor["schema"]["pattern"] = "^[0-9]{0,19}$".into());
    }
    for step in parameters.iter_mut().filter(|parameter| parameter["name"] == "step_s") {
        step["schema"]["enum"] = json!(timeline::STEPS.map(|(step_s, _)| step_s));
    }
    operation["parameters"] = parameters.into();

    if (path.ends_with("/secrets/{name}") || path.ends_with("{key}")) && method == "put" {
        operation["requestBody"]["required"] = false.into();
    }
    if path.ends_with("/tokens") && method == "post" {
        let roles = json!([
            if path.contains("{tenant}") { Role::Deploy } else { Role::Operator },
            Role::Read,
            null
        ]);
        operation["requestBody"]["required"] = false.into();
        let schema = &mut operation["requestBody"]["content"]["application/json"]["schema"];
        *schema = json!({"allOf": [schema, {"properties": {"role": {"enum": roles}}}]});
    }
}

/// The schema of a JSON merge patch of `schema`: any key may be left out, or be null.
fn patch_of(schema: &Value, schemas: &Value) -> Value {
    let named = schema["$ref"].as_str().and_then(|path| path.rsplit('/').next());
    let mut patch = named.map_or(schema, |name| &schemas[name]).clone();
    let nullable = |part: &Value| match part {
        Value::Bool(false) => json!({"type": "null"}),
        part => json!({"anyOf": [patch_of(part, schemas), {"type": "null"}]}),
    };
    let Some(keys) = patch.as_object_mut() else { return patch };
    keys.retain(|key, _| key != "required" && key != "default");
    for part in keys
        .get_mut("properties")
        .and_then(Value::as_object_mut)
        .into_iter()
        .flat_map(|all| all.values_mut())
    {
        *part = nullable(part);
    }
    if let Some(rest) = keys.get_mut("additionalProperties") {
        *rest = nullable(rest);
    }
    patch
}
