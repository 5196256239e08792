"""Messages and the lossless delivery protocol. Nothing here opens a socket."""
