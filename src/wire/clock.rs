//! The wall clock. The pure modules never call this: they are handed the time.

use crate::shape::time::Timestamp;

pub fn now() -> Timestamp {
    chrono::Utc::now().into()
}
