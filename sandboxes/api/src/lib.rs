//! The interface between the server and its isolation backends.
