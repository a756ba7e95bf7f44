//! Write AI-agent tools that toolbay loads and hot-reloads.
