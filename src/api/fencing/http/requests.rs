//! The requests with which the `http` method reads and switches a device.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::Problem;
use crate::api::fencing::template::{NODE, URL};
use crate::api::text::TextRule;

const MAX_VALUE: usize = 128;
const MAX_BODY: usize = 1024;
/// The keys of the Secret that a path can have filled in, each with its placeholder.
pub const CREDENTIALS: [(&str, &str); 3] =
    [("username", "{username}"), ("password", "{password}"), ("token", "{token}")];
const PATH: TextRule = TextRule {
    pattern: "^([/?]([^{} #]|[{](node|username|password|token)[}])*)?$",
    fix: "must start with / or ?, have no space or #, and fill in only {node}, {username}, {password} and {token}",
    ..URL
};
const POINTER: TextRule = TextRule {
    pattern: "^(/|$)",
    fix: "must be a JSON pointer, such as /POWER or /result/leds/power",
    ..URL
};
const SAME_VALUES: &str = "whenOn and whenOff must differ";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{"rule": "self.whenOn != self.whenOff", "message": SAME_VALUES}]))]
#[non_exhaustive]
pub struct HttpRead {
    /// Appended to the node's address, for a GET. {node} stands for the node's name, and {username}, {password} and {token} for those keys of the Secret.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(transform = PATH.on_field())]
    pub path: String,
    /// Where the JSON reply has the power state, as a JSON pointer such as /POWER. {node} stands for the node's name.
    #[schemars(transform = POINTER.on_field())]
    pub pointer: String,
    /// The value there while the power is on. Put it in quotes, even if the reply has true or a number.
    #[schemars(length(max = MAX_VALUE))]
    pub when_on: String,
    /// The value there while the power is off. Any value but these two is an error.
    #[schemars(length(max = MAX_VALUE))]
    pub when_off: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct HttpSwitch {
    /// The request's HTTP method.
    #[serde(default)]
    pub method: HttpMethod,
    /// Appended to the node's address, and filled in like read.path.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(transform = PATH.on_field())]
    pub path: String,
    /// The request's body, in which {node} stands for the node's name. It is sent as JSON if it is JSON, and otherwise as a form.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = MAX_BODY))]
    pub body: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
#[non_exhaustive]
pub enum HttpMethod {
    Get,
    #[default]
    Post,
    Put,
    Patch,
}

impl HttpRead {
    pub(super) fn names_node(&self) -> bool {
        self.path.contains(NODE) || self.pointer.contains(NODE)
    }

    pub(super) fn check(&self) -> Result<(), Problem> {
        PATH.check(&self.path, "path")?;
        POINTER.check(&self.pointer, "pointer")?;
        check_length(&self.when_on, MAX_VALUE, "whenOn")?;
        check_length(&self.when_off, MAX_VALUE, "whenOff")?;
        Problem::unless(self.when_on != self.when_off, "", SAME_VALUES)
    }
}

impl HttpSwitch {
    pub(super) fn names_node(&self) -> bool {
        self.path.contains(NODE) || self.body.as_ref().is_some_and(|body| body.contains(NODE))
    }

    pub(super) fn check(&self) -> Result<(), Problem> {
        PATH.check(&self.path, "path")?;
        self.body.iter().try_for_each(|body| check_length(body, MAX_BODY, "body"))
    }
}

fn check_length(text: &str, most: usize, field: &str) -> Result<(), Problem> {
    Problem::unless(text.chars().count() <= most, field, format!("must have at most {most} characters"))
}
