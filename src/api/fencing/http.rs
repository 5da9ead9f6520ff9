//! The settings of the `http` method.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{MethodSettings, Risk, template::*, yes};
use crate::api::{Evidence, Problem};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct HttpSpec {
    /// The URL at which GET answers {"power":"On"} or {"power":"Off"}. {node} stands for the node's name.
    #[schemars(schema_with = "url_schema")]
    pub url: String,
    /// A Secret in the operator's namespace with token, ca.crt or both. {node} stands for the node's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "name_schema")]
    pub secret_name: Option<String>,
    /// Once the grace period has ended, POST {"power":"Off"}, and then poll until the answer is Off.
    #[serde(default = "yes")]
    pub power_off: bool,
}

impl MethodSettings for HttpSpec {
    fn evidence(&self) -> Evidence {
        Evidence::Http
    }

    fn url(&self, node: &str) -> Option<String> {
        Some(fill_in(&self.url, node))
    }

    fn powers_off(&self) -> bool {
        self.power_off
    }

    fn settings_for(&self, node: &str) -> Value {
        json!([self.url(node), self.secret_name, self.power_off])
    }

    fn check(&self) -> Result<(), Problem> {
        check_url(&self.url, "http.url")?;
        self.secret_name.iter().try_for_each(|name| check_name(name, "http.secretName"))
    }

    fn risks(&self) -> Vec<Risk> {
        vec![in_the_clear([&self.url], "http.url"), one_address(Some(&self.url), "http.url")]
    }
}
