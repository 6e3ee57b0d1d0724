//! Forwards traffic; the one place where taps and faults attach.
