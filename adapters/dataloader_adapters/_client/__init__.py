"""What the HTTP and TensorBoard clients share: a session, checked headers, and their errors."""
