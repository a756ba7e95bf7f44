//! Offer toolbay's tools to Infinity agents.
