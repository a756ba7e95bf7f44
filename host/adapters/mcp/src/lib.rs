//! Serve toolbay's tools over the Model Context Protocol.
