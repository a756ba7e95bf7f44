//! The SDK as an author meets it, with no host.

mod kit;
