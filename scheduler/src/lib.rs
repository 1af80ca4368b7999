//! Who may start, who runs next, and for how long.
