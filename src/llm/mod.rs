//! The LLM providers' wire formats, once, for the proxy, chaos and trials.
