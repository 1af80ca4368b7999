//! A self-hosted, multi-tenant edge function server.
