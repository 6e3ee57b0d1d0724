//! Routing, wording and delivery of alerts.
