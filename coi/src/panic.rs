//! A panic that was caught on the device, as the host sees it.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A function panicked on the device.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Panic(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Details {
    message: String,
    location: Option<String>,
}

impl Panic {
    pub(crate) fn new(message: String, location: Option<String>) -> Self {
        Self(Box::new(Details { message, location }))
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        postcard::to_stdvec(&self.0).unwrap_or_default()
    }

    pub(crate) fn decode(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok().map(Self)
    }

    /// The text given to `panic!`.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// Where it was raised, as `file:line:column`. Unknown if the device replaced the panic hook.
    pub fn location(&self) -> Option<&str> {
        self.0.location.as_deref()
    }
}

impl fmt::Display for Panic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.location() {
            Some(location) => write!(f, "kernel panicked at {location}: {}", self.message()),
            None => write!(f, "kernel panicked: {}", self.message()),
        }
    }
}

impl std::error::Error for Panic {}
