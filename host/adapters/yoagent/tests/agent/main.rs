//! A real yoagent `Agent`, with a scripted model and real plugin libraries.

mod calls;
mod model;
mod runs;

toolbay_host::enable_workers_in_tests!();
