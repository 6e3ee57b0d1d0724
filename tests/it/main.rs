//! Every test, in one binary, through public interfaces.

mod paths;
