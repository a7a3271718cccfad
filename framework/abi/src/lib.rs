//! The stable interface between Tutti and its components.
