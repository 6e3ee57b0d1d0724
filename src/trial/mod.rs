//! Measures whether a model notices when its tools lie.
