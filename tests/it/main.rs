//! Every test, in one binary, through public interfaces.

pub mod support;

mod alerts;

mod baselines;
mod chaos;
mod cli;
mod config;
mod daemon;
mod dashboard;
mod detection;
mod faults;
mod frameworks;
mod layers;
mod mcp;
mod offline;
mod paths;
mod probes;
mod proxy;
mod recordings;
mod routes;
mod schemas;
mod select;
mod sse;
mod store;
mod traces;
mod trials;
mod upgrade;
mod wire;
