//! Durable tallies, incidents, outbox and run history.
