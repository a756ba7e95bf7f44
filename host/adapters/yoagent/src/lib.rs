//! Offer toolbay's tools to yoagent agents.
