//! Builds.
fn main(){}
