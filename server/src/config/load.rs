//! Layers the settings: defaults, then the file, then `BERTH_*` variables, then flags.

use std::path::Path;

use anyhow::{Context, anyhow};
use serde_json::Value;

use super::Config;
use crate::input;

impl Config {
    pub fn load(file: Option<&Path>, apply_flags: impl FnOnce(&mut Self)) -> anyhow::Result<Self> {
        let config = match file {
            None => Self::default(),
            Some(path) => {
                let bytes = std::fs::read(path)
                    .with_context(|| format!("cannot read {}", path.display()))?;
                input::toml(&bytes).map_err(|error| anyhow!("{}, {error}", path.display()))?
            }
        };
        let mut config = config.with_variables(&|name| std::env::var(name).ok())?;
        apply_flags(&mut config);
        config.check().map_err(anyhow::Error::msg)?;
        Ok(config)
    }

    fn with_variables(self, variable: &dyn Fn(&str) -> Option<String>) -> anyhow::Result<Self> {
        let mut tree = serde_json::to_value(self)?;
        overlay(&mut tree, "BERTH", variable);
        input::typed(tree).map_err(|error| {
            let key = error.split([':', '[']).next().unwrap_or_default();
            anyhow!("BERTH_{} is not valid: {error}", key.replace('.', "_").to_uppercase())
        })
    }
}

/// Replaces each setting that has a variable. Its present value tells how to read the text.
fn overlay(value: &mut Value, name: &str, variable: &dyn Fn(&str) -> Option<String>) {
    if let Value::Object(section) = value {
        for (key, value) in section {
            overlay(value, &format!("{name}_{}", key.to_uppercase()), variable);
        }
    } else if let Some(text) = variable(name).filter(|text| !text.is_empty()) {
        *value = match value {
            Value::Array(_) => text.split(',').map(str::trim).collect(),
            Value::Bool(_) | Value::Number(_) => text.parse().unwrap_or(Value::String(text)),
            _ => Value::String(text),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_set_every_kind_of_value() {
        let variables = [
            ("BERTH_WORKERS", "7"),
            ("BERTH_ROUTING_BY_PATH", "false"),
            ("BERTH_ROUTING_TRUSTED_PROXIES", "10.0.0.0/8, ::1/128"),
            ("BERTH_LOG_OTLP_URL", "http://localhost:4318"),
        ];
        let variable = |name: &str| {
            variables.iter().find(|(key, _)| *key == name).map(|(_, text)| (*text).to_owned())
        };
        let config = Config::default().with_variables(&variable).unwrap();
        assert_eq!(
            (config.workers, config.routing.by_path, config.routing.trusted_proxies.len()),
            (7, false, 2)
        );
        assert_eq!(config.log.otlp_url.as_deref(), Some("http://localhost:4318"));
    }

    #[test]
    fn a_bad_variable_is_named() {
        let variable = |name: &str| (name == "BERTH_POOL_SLOTS").then(|| "many".to_owned());
        let error = Config::default().with_variables(&variable).unwrap_err().to_string();
        assert!(error.contains("BERTH_POOL_SLOTS") && error.contains("many"), "{error}");
    }

    #[test]
    fn the_reference_file_names_every_setting_and_shows_the_defaults() {
        let reference = include_str!("../../../configs/berth.toml");
        assert_eq!(input::toml::<Config>(reference.as_bytes()).unwrap(), Config::default());
        let tree = serde_json::to_value(Config::default()).unwrap();
        for (name, value) in tree.as_object().unwrap() {
            for key in value.as_object().map_or(vec![name], |section| section.keys().collect()) {
                assert!(
                    reference.lines().any(|line| line
                        .trim_start_matches("# ")
                        .starts_with(&format!("{key} = "))),
                    "{key}"
                );
            }
        }
    }
}
