//! What is wrong with one field of a policy.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {message}")]
#[non_exhaustive]
pub struct Problem {
    pub field: String,
    pub message: String,
}

impl Problem {
    pub(crate) fn unless(holds: bool, field: &str, message: impl Into<String>) -> Result<(), Self> {
        if holds {
            return Ok(());
        }
        Err(Self { field: field.to_owned(), message: message.into() })
    }

    pub(crate) fn if_longer(length: usize, most: usize, field: &str) -> Result<(), Self> {
        Self::unless(length <= most, field, format!("must have at most {most} items"))
    }

    /// Puts `parent` in front of the field's path. An empty path stands for the parent itself.
    pub(crate) fn under(self, parent: &str) -> Self {
        let dot = if self.field.is_empty() { "" } else { "." };
        Self { field: format!("{parent}{dot}{}", self.field), ..self }
    }
}
