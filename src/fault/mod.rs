//! When a fault fires and what it does to a response.
