//! Contract probes: definitions, schedule, transports and assertions.
