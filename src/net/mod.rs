//! Identity, the wire format and QUIC.
