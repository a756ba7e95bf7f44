//! The attributes of toolbay-plugin-api.
