//! The daemon: wiring and presentation.
