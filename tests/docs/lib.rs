//! Compiles the Rust examples in docs/ as doctests. A published crate cannot do it, because its
//! package holds only its own folder.

#![cfg(doctest)]

#[doc = include_str!("../../docs/embedding.md")]
mod embedding {}

#[doc = include_str!("../../docs/frameworks.md")]
mod frameworks {}

#[doc = include_str!("../../docs/settings.md")]
mod settings {}

#[doc = include_str!("../../README.md")]
mod readme {}

#[doc = include_str!("../../docs/plugins.md")]
mod plugins {}
