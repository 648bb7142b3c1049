//! Workers, the network and the command line.
