//! What is wrong with one field of a policy.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {message}")]
pub struct Problem {
    pub field: String,
    pub message: String,
}

impl Problem {
    pub fn unless(holds: bool, field: &str, message: impl Into<String>) -> Result<(), Self> {
        if holds {
            return Ok(());
        }
        Err(Self { field: field.to_owned(), message: message.into() })
    }

    pub fn if_longer(length: usize, most: usize, field: &str) -> Result<(), Self> {
        let message = format!("must have at most {most} items");
        Self::unless(length <= most, field, message)
    }

    /// Puts `parent` in front of the field's path.
    pub fn under(mut self, parent: &str) -> Self {
        self.field = format!("{parent}.{}", self.field);
        self
    }
}
