//! The Model Context Protocol, once, for probes, proxies, chaos and trials.
