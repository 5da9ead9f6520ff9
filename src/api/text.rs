//! Rules for the text in a policy. One rule makes both the CRD's schema and the operator's own check.

use regex_lite::Regex;
use schemars::{Schema, json_schema};

use super::Problem;

pub const MAX_NAME: usize = 253;

#[derive(Clone, Copy)]
pub struct TextRule {
    pub max_length: usize,
    pub pattern: &'static str,
    /// The message for text that breaks the rule.
    pub fix: &'static str,
}

pub const LABEL_KEY: TextRule = TextRule {
    // The length of a domain, a slash and a name of 63 characters.
    max_length: 317,
    pattern: "^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?\
              [A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$",
    fix: "keys must be label names, such as tier or example.com/tier",
};

pub const LABEL_VALUE: TextRule = TextRule {
    max_length: 63,
    pattern: "^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$",
    fix: "must be a label value: at most 63 letters, digits, '-', '_' or '.', with no punctuation at either end",
};

pub const DRIVER: TextRule = TextRule {
    pattern: "^[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$",
    fix: "must be a CSI driver's whole name, as kubectl get csidrivers shows it",
    ..LABEL_KEY
};

impl TextRule {
    /// Returns a test for text. Making one costs far more than using it.
    pub fn matcher(self) -> impl Fn(&str) -> bool {
        let pattern = Regex::new(self.pattern).expect("the pattern is a constant");
        move |text| text.len() <= self.max_length && pattern.is_match(text)
    }

    pub fn check(self, text: &str, field: &str) -> Result<(), Problem> {
        Problem::unless(self.matcher()(text), field, self.fix)
    }

    pub fn check_list(self, texts: &[String], max_items: usize, field: &str) -> Result<(), Problem> {
        Problem::if_longer(texts.len(), max_items, field)?;
        let (allows, mut texts) = (self.matcher(), texts.iter().enumerate());
        texts.try_for_each(|(index, text)| {
            Problem::unless(allows(text), &format!("{field}[{index}]"), self.fix)
        })
    }

    /// Uses a CEL rule, because unlike `pattern` it can have a message that says how to fix the value.
    pub fn schema(self) -> Schema {
        json_schema!({
            "type": "string",
            "maxLength": self.max_length,
            "x-kubernetes-validations": [{"rule": format!("self.matches('{}')", self.pattern), "message": self.fix}],
        })
    }

    /// For `#[schemars(transform = …)]`: puts the rule on a field, or on its items if the field is a list.
    pub fn on_field(self) -> impl Fn(&mut Schema) {
        move |field| match field.get_mut("items") {
            Some(items) => *items = self.schema().into(),
            None => field.ensure_object().append(self.schema().ensure_object()),
        }
    }
}

/// Whether the text has the form of an object's name: words of lower-case letters, digits and `-`, joined by dots.
pub fn is_domain(text: &str) -> bool {
    let is_allowed = |it: char| it.is_ascii_lowercase() || it.is_ascii_digit() || it == '-';
    text.split('.')
        .all(|word| !word.is_empty() && word.trim_matches('-') == word && word.chars().all(is_allowed))
}
