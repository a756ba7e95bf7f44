//! Offer toolbay's tools to MoFA agents.
