//! The wall clock. The pure modules never call this: they are handed the time.

use std::sync::LazyLock;

use chrono::{DateTime, TimeDelta, Utc};

use crate::shape::time::Timestamp;

/// `SHAPEWATCH_TEST_CLOCK` starts the process's clock at an RFC 3339 time, so that a test can open
/// an old store on the day that it was written.
static OFFSET: LazyLock<TimeDelta> = LazyLock::new(|| {
    std::env::var("SHAPEWATCH_TEST_CLOCK").map_or(TimeDelta::zero(), |start| {
        let start: DateTime<Utc> = start.parse().expect("SHAPEWATCH_TEST_CLOCK is a time");
        start - Utc::now()
    })
});

pub fn now() -> Timestamp {
    (Utc::now() + *OFFSET).into()
}
