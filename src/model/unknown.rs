//! Fields that a later release stored and this one does not know. They are written back unchanged.

use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json};

/// The JSON as it was stored, and as this release would have written it, if the two differ.
#[derive(Clone, Debug, Default)]
pub struct UnknownFields(Option<Arc<(Value, Value)>>);

impl UnknownFields {
    pub fn find(stored: Value, understood: &impl Serialize) -> Self {
        let understood = json!(understood);
        Self((stored != understood).then(|| Arc::new((stored, understood))))
    }

    /// A copy that forgets what was stored under this top-level key.
    pub fn without(&self, key: &str) -> Self {
        Self(self.0.as_deref().cloned().map(|(mut stored, understood)| {
            stored.as_object_mut().map(|fields| fields.remove(key));
            Arc::new((stored, understood))
        }))
    }

    /// The JSON to store now: what was stored, with only our own changes made to it.
    pub fn around(&self, current: &impl Serialize) -> Value {
        match self.0.as_deref() {
            Some((stored, understood)) => merge(stored, understood, json!(current)),
            None => json!(current),
        }
    }
}

/// Always equal: unknown fields affect no decision, so a difference in them must not cause a write.
impl PartialEq for UnknownFields {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

fn merge(stored: &Value, understood: &Value, current: Value) -> Value {
    match (stored, understood, current) {
        (Value::Object(stored), Value::Object(understood), Value::Object(current)) => {
            let mut merged = stored.clone();
            merged.retain(|key, _| !understood.contains_key(key));
            for (key, value) in current {
                let value = match stored.get(&key).zip(understood.get(&key)) {
                    Some((stored, understood)) => merge(stored, understood, value),
                    None => value,
                };
                merged.insert(key, value);
            }
            merged.into()
        }
        (Value::Array(stored), Value::Array(understood), Value::Array(current)) => {
            let find =
                |item: &Value| stored.iter().zip(understood).find(|(_, it)| identity(it) == identity(item));
            let merge_item = |item| match find(&item) {
                Some((stored, understood)) => merge(stored, understood, item),
                None => item,
            };
            current.into_iter().map(merge_item).collect()
        }
        (_, _, current) if current == *understood => stored.clone(),
        (_, _, current) => current,
    }
}

/// What identifies an item of a list, even after its other fields have changed.
fn identity(item: &Value) -> &Value {
    item.get("uid").or(item.get("name")).unwrap_or(item)
}
