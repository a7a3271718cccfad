tutti_abi::params! {
    pub struct Params {
        /// Have copies wait for the work on the program's default stream, so that a buffer which hipMemcpy has
        /// just filled is complete. Turn it off for messages to overlap with kernels on that stream.
        waits_for_default_stream: Flag = "true", level "2";
    }
}
